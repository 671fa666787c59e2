// Package deadhand is a dead man's switch over HTTP: a process holds a Switch, something else
// pings it, and the Switch trips when the pings stop. Any POST is a ping, so curl will do.
//
// The package depends on the standard library alone.
package deadhand

import (
	"net/http"
	"sync"
	"time"
)

// Path is where a Switch is served by convention, and where every peon answers pings.
const Path = "/v1/deadhand"

// Switch trips once, when its timeout passes with no ping. Any goroutine may use it.
type Switch struct {
	timeout time.Duration
	tripped chan struct{}

	mu    sync.Mutex
	timer *time.Timer
}

// New returns a Switch whose timeout is already running.
func New(timeout time.Duration) *Switch {
	s := &Switch{timeout: timeout, tripped: make(chan struct{})}
	s.timer = time.AfterFunc(timeout, func() { close(s.tripped) })
	return s
}

// Tripped returns a channel that is closed when the Switch trips.
func (s *Switch) Tripped() <-chan struct{} { return s.tripped }

// Reset starts the timeout again. It reports false, and does nothing, if the Switch has tripped or
// was stopped.
func (s *Switch) Reset() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.timer.Stop() {
		return false
	}
	s.timer.Reset(s.timeout)
	return true
}

// Stop disarms the Switch for good. It reports whether the Switch was still armed.
func (s *Switch) Stop() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.timer.Stop()
}

// ServeHTTP resets the Switch on a POST and answers 204, or 410 if it is too late. It asks for no
// credentials, since a ping can do nothing but keep alive what already runs.
func (s *Switch) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.Method != http.MethodPost:
		w.Header().Set("Allow", http.MethodPost)
		w.WriteHeader(http.StatusMethodNotAllowed)
	case s.Reset():
		w.WriteHeader(http.StatusNoContent)
	default:
		w.WriteHeader(http.StatusGone)
	}
}
