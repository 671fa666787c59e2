package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tasktier/tasktier/internal/version"
	"github.com/tasktier/tasktier/task"
)

const (
	// replyTimeout is how long a replica may take, beyond what it was asked to wait, before it is
	// taken for hung.
	replyTimeout = 30 * time.Second
	// longestHold is the most that one request asks a daemon to wait.
	longestHold = 30 * time.Second
)

type request struct {
	method, path string
	query        url.Values
	// body, unless nil, is sent as JSON.
	body any
	// hold is how long the daemon may keep the reply back, as ?wait=.
	hold time.Duration
	// removes says that a 404 is success if an earlier try may have worked.
	removes bool
	// raw, unless nil, is a body of rawBytes that is sent as it is, for one try.
	raw      io.Reader
	rawBytes int64
}

// path joins escaped segments under /v1.
func path(segments ...string) string {
	for i, segment := range segments {
		segments[i] = url.PathEscape(segment)
		// Left as they are, these would make the path name another route.
		if strings.Trim(segment, ".") == "" {
			segments[i] = "%20" + segment
		}
	}
	return "/v1/" + strings.Join(segments, "/")
}

// query takes names and values in turn, and leaves out the empty values.
func query(pairs ...string) url.Values {
	values := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			values.Set(pairs[i], pairs[i+1])
		}
	}
	return values
}

// call repeats r until it has an answer, and decodes that. An empty reply leaves T zero.
func call[T any](ctx context.Context, c *Client, r request) (T, error) {
	var answer T
	body, err := encode(r.body)
	if err != nil {
		return answer, err
	}
	var data []byte
	repeated := false
	err = c.persist(ctx, func(base string) (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, r.hold+replyTimeout)
		defer cancel()
		reply, err := c.send(ctx, base, r, body)
		if err == nil {
			data, err = io.ReadAll(reply.Body)
			reply.Body.Close()
		}
		if r.removes && repeated && errors.Is(err, task.ErrNotFound) {
			data, err = nil, nil
		}
		repeated = true
		return false, err
	})
	if err != nil || len(data) == 0 {
		return answer, err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&answer); err != nil {
		return answer, fmt.Errorf("the reply to %s %s is not Tasktier's, so check the URL: %w", r.method, r.path, err)
	}
	return answer, nil
}

// do is call for a reply that nobody reads.
func (c *Client) do(ctx context.Context, r request) error {
	_, err := call[json.RawMessage](ctx, c, r)
	return err
}

func encode(body any) ([]byte, error) {
	if body == nil {
		return nil, nil
	}
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(body)
	return data.Bytes(), err
}

// send makes one try. It returns only a 2xx reply, whose body the caller must close.
func (c *Client) send(ctx context.Context, base string, r request, body []byte) (*http.Response, error) {
	parameters := r.query.Encode()
	if r.hold > 0 {
		parameters = strings.TrimPrefix(parameters+"&wait="+url.QueryEscape(r.hold.String()), "&")
	}
	target := strings.TrimSuffix(base+r.path+"?"+parameters, "?")
	req, err := http.NewRequestWithContext(ctx, r.method, target, bytes.NewReader(body))
	if err != nil {
		return nil, final{err}
	}
	req.Header.Set("User-Agent", "tasktier-client/"+version.Version)
	if c.token != "" {
		req.Header.Set("Authorization", "Bearer "+c.token)
	}
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if r.raw != nil && r.rawBytes > 0 {
		req.Body, req.GetBody, req.ContentLength = io.NopCloser(r.raw), nil, r.rawBytes
		req.Header.Set("Content-Type", "application/octet-stream")
	}
	reply, err := c.http.Do(req)
	if err != nil || reply.StatusCode/100 == 2 {
		return reply, err
	}
	defer reply.Body.Close()
	return nil, c.blameProxy(readProblem(reply), reply)
}

// final marks an error that another try would not mend.
type final struct{ error }

func (f final) Unwrap() error { return f.error }

func mayPass(err error) bool {
	if p, ok := errors.AsType[*Problem](err); ok {
		return p.Status == http.StatusBadGateway || p.Status == http.StatusServiceUnavailable || p.Status == http.StatusGatewayTimeout
	}
	_, isFinal := errors.AsType[final](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return !isFinal && !untrusted && !errors.Is(err, http.ErrSchemeMismatch)
}

// persist calls try with one replica after another, pausing after each round, until it succeeds or
// fails for good. A try that failed but made progress renews the client's patience.
func (c *Client) persist(ctx context.Context, try func(base string) (progress bool, err error)) error {
	var deadline time.Time
	var asked time.Duration
	failures := 0
	for at := int(c.current.Load()); ; at = (at + 1) % len(c.urls) {
		progress, err := try(c.urls[at])
		switch {
		case err != nil && ctx.Err() != nil:
			return ctx.Err()
		case err == nil || !mayPass(err):
			c.current.Store(int64(at))
			return err
		case progress || failures == 0:
			deadline, failures = time.Now().Add(c.patience), 0
		}
		if p, ok := errors.AsType[*Problem](err); ok {
			asked = max(asked, p.retryAfter)
		}
		if failures++; failures%len(c.urls) != 0 {
			continue
		}
		backoff := min(25*time.Millisecond<<min(failures/len(c.urls), 6), time.Second)
		pause := max(asked, backoff/2+rand.N(backoff/2))
		if asked = 0; time.Until(deadline) < pause {
			return fmt.Errorf("%w: %w", ErrUnavailable, err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

func get[T any](ctx context.Context, c *Client, segments ...string) (T, error) {
	return call[T](ctx, c, request{method: http.MethodGet, path: path(segments...)})
}
