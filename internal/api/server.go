// Package api owns the REST API of coordinators and tier masters: who may call what, how requests
// are read and errors are told, the OpenAPI document, and requests that go on to a leader or down
// the tree. It keeps no state of its own: every answer comes from a core, through its loop.
package api

import (
	"cmp"
	"container/list"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/tasktier/tasktier/internal/api/ui"
	"github.com/tasktier/tasktier/internal/host/auth"
	"github.com/tasktier/tasktier/internal/host/files"
	"github.com/tasktier/tasktier/internal/runner"
	"github.com/tasktier/tasktier/tier"
)

// Config is what every kind of server needs.
type Config struct {
	Name string
	Kind tier.Kind
	// URL is this replica's, as others use it.
	URL  string
	Keys *auth.Keyring
	// Group is nil for a leaf.
	Group Group
	// Fault says why the store cannot be written, or is nil.
	Fault func() error
	// TierToken returns the token for a coordinator's tier. A tier master leaves it nil.
	TierToken func(tier string) string
	Log       *slog.Logger
	// Patience is how long a peer may take over a step of a request (15s). Every other limit on
	// time is a multiple or a part of it.
	Patience time.Duration
}

// Server answers the API of one daemon. Add any further routes before it serves.
type Server struct {
	config   Config
	core     Loop[Core]
	router   *chi.Mux
	document *document
	client   *http.Client
	upgrades upgrades
	// files is nil but on a coordinator.
	files *files.Service
	// These keep the server within its descriptors. fanOut has a place for each request that Gather has open.
	connections      connections
	calls, longCalls parts
	fanOut           chan struct{}
	// open ends when the daemon begins to stop.
	open context.Context
	stop context.CancelFunc
}

// NewCoordinator returns the server of a coordinator.
func NewCoordinator[C Coordinator](config Config, loop Loop[C]) *Server {
	s := newServer(config, view(loop, func(c C) Core { return c }))
	coordinator := view(loop, func(c C) Coordinator { return c })
	s.addDrain(nil)
	s.addOrphans(nil)
	s.addPool(nil)
	s.addJobs(coordinator)
	s.addServices(coordinator)
	s.addSchedules(coordinator)
	s.addEvents(coordinator)
	s.addScheduling(coordinator)
	s.addUpdates(coordinator)
	s.addTeams(coordinator)
	s.addLogs(nil)
	return s
}

// NewBranch returns the server of a branch. With no provider, pool is nil.
func NewBranch[C Master](config Config, loop Loop[C], pool func(C) Pool) *Server {
	s := newServer(config, view(loop, func(c C) Core { return c }))
	master := view(loop, func(c C) Master { return c })
	s.addDrain(master)
	s.addOrphans(master)
	if pool == nil {
		s.addPool(nil)
	} else {
		s.addPool(view(loop, pool))
	}
	s.addLogs(nil)
	return s
}

// NewLeaf returns the server of a leaf, whose attempts' output is with the runner.
func NewLeaf[C Master](config Config, loop Loop[C], output runner.Runner) *Server {
	s := newServer(config, view(loop, func(c C) Core { return c }))
	master := view(loop, func(c C) Master { return c })
	s.addDrain(master)
	s.addOrphans(master)
	s.addLogs(output)
	return s
}

func newServer(config Config, core Loop[Core]) *Server {
	config.Patience = cmp.Or(config.Patience, 15*time.Second)
	s := &Server{config: config, core: core, router: chi.NewRouter(), document: newDocument(config.Kind), client: config.Keys.Client()}
	s.open, s.stop = context.WithCancel(context.Background())
	s.connections.open, s.fanOut = map[net.Conn]*list.Element{}, make(chan struct{}, max(maxConnections()/4, 1))
	s.router.NotFound(s.noRoute)
	s.router.MethodNotAllowed(s.noRoute)
	s.addHealth()
	s.addTasks()
	s.addTree()
	s.addReplicas()
	for _, pattern := range []string{"/", "/ui", ui.Prefix + "*"} {
		s.Mount(pattern, auth.Anyone, ui.Handler())
	}
	return s
}

// HTTP returns a server that cuts off slow requests. Its read timeout ends with a request's body,
// so it does not limit waits, followed logs or upgraded connections.
func (s *Server) HTTP() *http.Server {
	return &http.Server{
		Handler:           s.router,
		ReadHeaderTimeout: s.config.Patience * 2 / 3,
		ReadTimeout:       s.config.Patience,
		IdleTimeout:       s.config.Patience * 8,
		MaxHeaderBytes:    64 << 10,
		ConnState:         s.onConnection,
		ConnContext:       withConnection,
		// These are strangers' failed handshakes and the like.
		ErrorLog: slog.NewLogLogger(s.config.Log.Handler(), slog.LevelDebug),
	}
}

// Close ends waits, followed logs and upgraded connections, which an http.Server's Shutdown would
// wait for or leave alone.
func (s *Server) Close() {
	s.stop()
	s.upgrades.closeIf(func(*upgraded) bool { return true })
	s.client.CloseIdleConnections()
}

func (s *Server) isCoordinator() bool { return s.config.Kind == tier.Coordinator }

func (s *Server) noRoute(w http.ResponseWriter, r *http.Request) {
	s.serve(Route{Role: auth.Read, Local: true, anyQuery: true}, func(*Call) error {
		var allowed []string
		for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
			if s.router.Match(chi.NewRouteContext(), method, r.URL.EscapedPath()) {
				allowed = append(allowed, method)
			}
		}
		if len(allowed) == 0 {
			return problem(http.StatusNotFound, "this %s has no route %.200s; /openapi.json lists those it has", s.config.Kind, r.URL.Path)
		}
		w.Header().Set("Allow", strings.Join(allowed, ", "))
		return problem(http.StatusMethodNotAllowed, "%.200s takes %s", r.URL.Path, either(allowed))
	})(w, r)
}

// either lists words as "a, b or c".
func either(words []string) string {
	if len(words) < 2 {
		return strings.Join(words, "")
	}
	last := len(words) - 1
	return fmt.Sprintf("%s or %s", strings.Join(words[:last], ", "), words[last])
}
