// Package daemon owns the life of a coordinator or tier master: its command line, signals and logs,
// and the wiring of its store, loop, links, gossip, runner and API.
package daemon

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tasktier/tasktier/internal/api"
	"github.com/tasktier/tasktier/internal/api/metrics"
	"github.com/tasktier/tasktier/internal/api/sql"
	"github.com/tasktier/tasktier/internal/config"
	"github.com/tasktier/tasktier/internal/host/auth"
	"github.com/tasktier/tasktier/internal/host/store"
	"github.com/tasktier/tasktier/internal/node/relay"
	"github.com/tasktier/tasktier/internal/runner"
	"github.com/tasktier/tasktier/internal/version"
	"github.com/tasktier/tasktier/tier"
)

// lastRequests is how long a stopping daemon waits for replies that are being written.
const lastRequests = 2 * time.Second

// Options is what a program gives Run beside the settings. All may be left out.
type Options struct {
	// Log is by default slog's.
	Log *slog.Logger
	// Listener stands in for http.address. Run closes it.
	Listener net.Listener
	// NewRunner makes a leaf's runner, in place of the one that tier.kind names.
	NewRunner func(*Daemon, runner.Sink) (runner.Runner, error)
	// Ready is called once the daemon serves, and must not block. It may have no leader yet, since
	// its replicas may still be waiting to be started.
	Ready func(*Daemon)
}

// Daemon is a running coordinator or tier master. Several may run in one process.
type Daemon struct {
	// settings are those that it started with, and latest those of the last good reload.
	settings *config.Settings
	latest   atomic.Pointer[config.Settings]
	options  Options
	log      *slog.Logger
	url      string

	dir    *store.Dir
	keys   *auth.Keyring
	client *http.Client
	api    *api.Server

	rows    sql.Daemon
	metrics *metrics.Metrics

	// ctx ends when the daemon is to stop, and fail ends it with a reason.
	ctx     context.Context
	fail    context.CancelCauseFunc
	workers sync.WaitGroup
	// The store is closed while HTTP still serves, for a leader needs that to hand over. The rest
	// is closed afterwards, last first.
	store   store.Store
	closers []func() error

	reloading sync.Mutex
	// reloaded, if set, passes on what a reload has changed.
	reloaded func()
	// filesUp is a leaf's way to the file stores. limitCache, if set, takes a new cache.limit.
	filesUp    relay.Way
	limitCache func(bytes int64)
}

// Run runs a daemon until ctx ends, and then returns nil; or until it cannot go on. Either way
// its tasks are left running.
func Run(ctx context.Context, settings *config.Settings, options Options) error {
	d := &Daemon{settings: settings, options: options, log: cmp.Or(options.Log, slog.Default())}
	d.latest.Store(settings)
	d.ctx, d.fail = context.WithCancelCause(ctx)
	defer d.close()
	d.warn(settings)

	listener, err := d.open()
	if err == nil {
		err = d.wire()
	}
	if err != nil {
		return err
	}
	d.serveObservers()
	server := d.api.HTTP()
	d.onClose(func() error { return d.stopServing(server) })
	go func() { d.fail(server.Serve(listener)) }()

	d.log.Info("serving", "name", settings.Name, "kind", settings.Tier.Kind, "url", d.url, "version", version.Version)
	if options.Ready != nil {
		options.Ready(d)
	}
	<-d.ctx.Done()
	if ctx.Err() != nil {
		return nil
	}
	return context.Cause(d.ctx)
}

// Settings returns those that the daemon started with.
func (d *Daemon) Settings() *config.Settings { return d.settings }

// URL is where others reach the daemon.
func (d *Daemon) URL() string { return d.url }

// host is the name or address at which others reach this machine.
func (d *Daemon) host() string {
	u, _ := url.Parse(d.url) // The settings have checked it.
	return u.Hostname()
}

// open takes the address, the data directory and the secrets. The address is first, so that a
// daemon that cannot have it leaves no directory behind.
func (d *Daemon) open() (listener net.Listener, err error) {
	if listener = d.options.Listener; listener == nil {
		if listener, err = net.Listen("tcp", d.settings.HTTP.Address); err != nil {
			return nil, fmt.Errorf("http.address: %w", err)
		}
	}
	plain := listener
	d.onClose(func() error {
		plain.Close() // The HTTP server has closed it already, if it got so far.
		return nil
	})
	_, port, err := net.SplitHostPort(listener.Addr().String())
	if err != nil {
		return nil, err
	}
	d.url = d.settings.URL(port)

	if d.dir, err = store.OpenDir(d.settings.DataDir, d.settings.Tier.Kind); err != nil {
		return nil, err
	}
	d.onClose(d.dir.Close)
	secrets, err := d.secretsOf(d.settings)
	if err == nil {
		d.keys, err = auth.NewKeyring(secrets)
	}
	if err != nil {
		return nil, err
	}
	d.client = d.keys.Client()
	if d.keys.ServesTLS() {
		listener = tls.NewListener(listener, d.keys.ServerTLS())
	}
	return listener, nil
}

// wire opens the store, starts the loop and the links, and makes the API.
func (d *Daemon) wire() error {
	switch d.settings.Tier.Kind {
	case tier.Coordinator:
		return d.wireCoordinator()
	case tier.Branch:
		return d.wireBranch()
	default:
		return d.wireLeaf()
	}
}

func (d *Daemon) apiConfig(fault func() error) api.Config {
	return api.Config{Name: d.settings.Name, Kind: d.settings.Tier.Kind, URL: d.url, Keys: d.keys, Fault: fault, Log: d.log}
}

// spawn runs work until the daemon stops. An error stops the daemon.
func (d *Daemon) spawn(work func(context.Context) error) {
	d.workers.Go(func() {
		if err := work(d.ctx); err != nil {
			d.fail(err)
		}
	})
}

func (d *Daemon) onClose(closer func() error) { d.closers = append(d.closers, closer) }

func (d *Daemon) close() {
	d.fail(nil)
	d.workers.Wait()
	if d.store != nil {
		d.onClose(d.store.Close)
	}
	for i := len(d.closers) - 1; i >= 0; i-- {
		if err := d.closers[i](); err != nil {
			d.log.Warn("something did not stop cleanly", "error", err)
		}
	}
}

func (d *Daemon) stopServing(server *http.Server) error {
	d.api.Close()
	d.client.CloseIdleConnections()
	ctx, cancel := context.WithTimeout(context.Background(), lastRequests)
	defer cancel()
	if server.Shutdown(ctx) != nil {
		return server.Close()
	}
	return nil
}
