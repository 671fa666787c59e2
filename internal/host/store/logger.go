package store

import (
	"context"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

// repeatAfter is how long a message is held back once it has been logged: Raft complains many times
// a second of a replica that is away.
const repeatAfter = time.Minute

// hush logs each message at most once in repeatAfter.
type hush struct {
	logger *slog.Logger
	mu     sync.Mutex
	logged map[string]time.Time
}

func newHush(logger *slog.Logger) *hush {
	return &hush{logger: logger, logged: map[string]time.Time{}}
}

func (h *hush) warn(message string, args ...any) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for old, at := range h.logged {
		if time.Since(at) > repeatAfter {
			delete(h.logged, old)
		}
	}
	if _, recent := h.logged[message]; !recent {
		h.logged[message] = time.Now()
		h.logger.Warn(message, args...)
	}
}

// Accept takes a line from Raft. What it calls a warning is the routine of elections.
func (h *hush) Accept(_ string, level hclog.Level, message string, args ...any) {
	// A connection that ends is told of, if it matters, by the end that dialled it.
	if level >= hclog.Error && message != "failed to decode incoming command" {
		h.warn("raft: "+message, args...)
	} else {
		h.logger.Log(context.Background(), slog.LevelDebug, "raft: "+message, args...)
	}
}

func raftLogger(logger *slog.Logger) hclog.Logger {
	l := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	l.RegisterSink(newHush(logger))
	return l
}
