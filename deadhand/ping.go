package deadhand

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"
)

// ErrTripped means that a ping came too late.
var ErrTripped = errors.New("the deadhand has tripped")

// Pings are rare and go to many ports, so no connection is kept. They go through no proxy.
var transport = &http.Transport{DisableKeepAlives: true}

// Ping resets the switch at url, once. It follows no redirect.
func Ping(ctx context.Context, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, nil)
	if err != nil {
		return err
	}
	reply, err := transport.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("ping %s: %w", url, err)
	}
	defer reply.Body.Close()
	switch reply.StatusCode {
	case http.StatusNoContent:
		return nil
	case http.StatusGone:
		return fmt.Errorf("ping %s: %w", url, ErrTripped)
	}
	return fmt.Errorf("ping %s: the answer was %s, so this is not a deadhand", url, reply.Status)
}

// KeepAlive pings url now and at every interval, which must be positive. It returns ctx's error, or
// ErrTripped. It outlasts every other failure, because the next ping may still be in time.
func KeepAlive(ctx context.Context, url string, interval time.Duration) error {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		once, cancel := context.WithTimeout(ctx, max(interval, time.Second))
		err := Ping(once, url)
		cancel()
		if errors.Is(err, ErrTripped) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
		}
	}
}
