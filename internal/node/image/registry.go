package image

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"runtime"
	"slices"
	"time"

	dockerconfig "github.com/docker/cli/cli/config"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/tasktier/tasktier/internal/host/descriptors"
	"github.com/tasktier/tasktier/internal/version"
)

// silence is how long a registry may send nothing before it is taken to be down.
const silence = time.Minute

func parse(text string, insecure []string) (name.Reference, error) {
	ref, err := name.ParseReference(text)
	if err != nil {
		return nil, errors.New("that is not an image's name, such as alpine:3 or registry.example/team/tool:1.4")
	}
	if mayBePlain(ref.Context().RegistryStr(), insecure) {
		return name.ParseReference(text, name.Insecure)
	}
	return ref, nil
}

// mayBePlain reports whether a host, with or without a port, may be spoken to without TLS.
func mayBePlain(host string, insecure []string) bool {
	bare := (&url.URL{Host: host}).Hostname()
	address, _ := netip.ParseAddr(bare) // A name gives the zero address, which is not loopback.
	return bare == "localhost" || address.IsLoopback() || slices.Contains(insecure, host) || slices.Contains(insecure, bare)
}

func (p *pull) newPuller() (*remote.Puller, error) {
	login, err := p.login()
	if err != nil {
		return nil, fmt.Errorf("node.registry_auth: %w", err)
	}
	return remote.NewPuller(
		remote.WithAuth(login), remote.WithTransport(secured{p.transport, p.Insecure}), remote.WithUserAgent("tasktier/"+version.Version),
		remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}),
		// Get does the retrying, where users can see it.
		remote.WithRetryBackoff(remote.Backoff{Steps: 1}), remote.WithRetryStatusCodes(0), remote.WithRetryPredicate(func(error) bool { return false }),
	)
}

// login reads the file each time, since tokens in it are renewed. The daemon's own ~/.docker is never used.
func (p *pull) login() (authn.Authenticator, error) {
	if p.AuthFile == "" {
		return authn.Anonymous, nil
	}
	file, err := os.Open(p.AuthFile)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	config, err := dockerconfig.LoadFromReader(file)
	if err != nil {
		// The library's words may quote the file.
		return nil, fmt.Errorf("%s is not a Docker config.json", p.AuthFile)
	}
	host := p.repository.RegistryStr()
	if host == name.DefaultRegistry {
		host = authn.DefaultAuthKey
	}
	found, err := config.GetAuthConfig(host)
	login := authn.AuthConfig{Username: found.Username, Password: found.Password, IdentityToken: found.IdentityToken, RegistryToken: found.RegistryToken}
	if login == (authn.AuthConfig{}) {
		return authn.Anonymous, err
	}
	return authn.FromConfig(login), err
}

// secured keeps the library from its habit of trying plain HTTP with any private address.
type secured struct {
	next     http.RoundTripper
	insecure []string
}

func (s secured) RoundTrip(request *http.Request) (*http.Response, error) {
	if host := request.URL.Host; request.URL.Scheme != "https" && !mayBePlain(host, s.insecure) {
		return nil, fmt.Errorf("plain HTTP is not used with %s, which is not in node.insecure_registries", host)
	}
	return s.next.RoundTrip(request)
}

func newTransport() *http.Transport {
	dialer := &net.Dialer{Timeout: 15 * time.Second, Control: descriptors.Within(75)}
	return &http.Transport{
		Proxy: http.ProxyFromEnvironment, IdleConnTimeout: silence / 2,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return impatient{conn}, nil
		},
	}
}

// impatient gives up on a peer that has stalled, however long its whole reply may take.
type impatient struct{ net.Conn }

func (c impatient) Read(p []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(silence)) // If it is closed, the read says so.
	return c.Conn.Read(p)
}

// isOutage reports whether an error may pass by itself.
func isOutage(err error) bool {
	if refusal, ok := errors.AsType[*transport.Error](err); ok {
		code := refusal.StatusCode
		return code == http.StatusTooManyRequests || code == http.StatusRequestTimeout || code >= http.StatusInternalServerError
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return !lookup.IsNotFound
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return false
	}
	_, network := errors.AsType[*net.OpError](err)
	_, cut := errors.AsType[cutShort](err)
	request, asked := errors.AsType[*url.Error](err)
	return network || cut || (asked && (errors.Is(request, io.EOF) || errors.Is(request, io.ErrUnexpectedEOF)))
}

// cutShort is the error of a download that ended early, as opposed to that of an archive which does.
type cutShort struct{ error }

// download remembers why a blob could not be read, which those who read it may reword.
type download struct {
	io.Reader
	err error
}

func (d *download) Read(p []byte) (int, error) {
	n, err := d.Reader.Read(p)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		d.err = cutShort{err}
	case err != nil && !errors.Is(err, io.EOF):
		d.err = err
	}
	return n, err
}
