package yarn

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/tasktier/tasktier/internal/backend/managed"
)

// rest calls a cluster's ResourceManagers and NodeManagers. A standby redirects to the active one.
type rest struct {
	client *http.Client
	urls   []string
	user   string
	// current is the index of the ResourceManager that last answered.
	current atomic.Int64
}

func newREST(c Config) (*rest, error) {
	transport, err := managed.Transport(c.CAFile)
	if err != nil {
		return nil, fmt.Errorf("yarn.ca_file: %w", err)
	}
	return &rest{client: &http.Client{Transport: transport}, urls: c.URLs, user: c.User}, nil
}

// statusError is a reply that is not a success.
type statusError struct {
	code int
	text string
}

func (e *statusError) Error() string { return e.text }

func statusOf(err error) int {
	if e, is := errors.AsType[*statusError](err); is {
		return e.code
	}
	return 0
}

// notTaken reports whether a request certainly had no effect. A redirect that is not followed is
// that of a standby which knows of no active ResourceManager.
func notTaken(err error) bool {
	return managed.NotSent(err) || statusOf(err) == http.StatusTemporaryRedirect
}

// send returns the body of a successful reply.
func (r *rest) send(ctx context.Context, method, target string, body []byte) (io.ReadCloser, error) {
	separator := "?"
	if strings.Contains(target, "?") {
		separator = "&"
	}
	request, err := http.NewRequestWithContext(ctx, method, target+separator+"user.name="+url.QueryEscape(r.user), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json, */*;q=0.5")
	request.Header.Set("X-XSRF-Header", "tasktier")
	reply, err := r.client.Do(request)
	if err != nil {
		return nil, err
	}
	if reply.StatusCode/100 == 2 {
		return reply.Body, nil
	}
	defer reply.Body.Close()
	said, _ := io.ReadAll(io.LimitReader(reply.Body, 8<<10))
	var remote struct{ RemoteException struct{ Message string } }
	if json.Unmarshal(said, &remote) == nil && remote.RemoteException.Message != "" {
		said = []byte(remote.RemoteException.Message)
	}
	return nil, &statusError{reply.StatusCode, fmt.Sprintf("%s %s: %s: %s", method, request.URL.Path, reply.Status, managed.Clip(string(said)))}
}

// call decodes a ResourceManager's reply into out, unless that is nil. It tries the next one only
// if the request was not taken, so it never repeats a change.
func (r *rest) call(ctx context.Context, method, path string, body []byte, out any) (err error) {
	for range r.urls {
		i := r.current.Load()
		var reply io.ReadCloser
		if reply, err = r.send(ctx, method, r.urls[i]+path, body); err == nil {
			defer reply.Close()
			if out == nil {
				return nil
			}
			return json.NewDecoder(reply).Decode(out)
		}
		if code := statusOf(err); code == 0 || notTaken(err) || code == http.StatusServiceUnavailable {
			r.current.CompareAndSwap(i, (i+1)%int64(len(r.urls)))
		}
		if !notTaken(err) {
			break
		}
	}
	return err
}
