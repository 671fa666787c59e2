// Package metrics owns GET /metrics: counters that a daemon's loop feeds, and gauges that are read
// from its core and store at each scrape. No label has a value that a task's author can choose.
package metrics

import (
	"cmp"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tasktier/tasktier/internal/api/walk"
	"github.com/tasktier/tasktier/internal/host/store"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// Daemon is what is measured.
type Daemon struct {
	Name, Version string
	Kind          tier.Kind
	// Read reaches the core, which must be a Core, and may be a Coordinator or a Pool.
	Read    walk.Reader
	Leading func() bool
	Store   Store
}

// Store is what is measured of a store.
type Store interface {
	Stats() store.Stats
	Fault() error
}

// Metrics is one daemon's. Any goroutine may call its methods.
type Metrics struct {
	daemon           Daemon
	registry         *prometheus.Registry
	routes           bounded
	reasons          bounded
	teams, resources bounded

	finished, refusals, preemptions *prometheus.CounterVec
	waits                           *prometheus.HistogramVec
	steps, commits                  prometheus.Histogram
}

const (
	maxRoutes  = 100
	maxReasons = 40
	// overflow stands for every value of a label past its bound. No route can have this name.
	overflow = "(other)"
)

var (
	waitBuckets = []float64{0.01, 0.05, 0.25, 1, 5, 15, 60, 300, 900, 3600, 14400}
	loopBuckets = []float64{0.0001, 0.0005, 0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 5}
)

// New returns metrics that are all zero. It calls nothing of the daemon's until a scrape.
func New(daemon Daemon) *Metrics {
	// A tier master's attempts have names of their own, so that a sum over a fleet counts no task twice.
	unit := "attempt"
	if daemon.Kind == tier.Coordinator {
		unit = "task"
	}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: "tasktier_" + unit + name, Help: help}, labels)
	}
	timer := func(name, help string) prometheus.Histogram {
		return prometheus.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: loopBuckets})
	}
	m := &Metrics{
		daemon: daemon, registry: prometheus.NewRegistry(), routes: bounded{limit: maxRoutes}, reasons: bounded{limit: maxReasons},
		teams: bounded{limit: maxTeams}, resources: bounded{limit: maxResources},
		finished:    counter("s_finished_total", "How many have ended, by state and reason.", "route", "state", "reason"),
		refusals:    counter("_refusals_total", "Offers that were refused.", "route", "reason"),
		preemptions: counter("_preemptions_total", "Attempts that were evicted.", "route"),
		waits: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "tasktier_" + unit + "_wait_seconds", Help: "Time from being ready to run until starting.", Buckets: waitBuckets,
		}, []string{"route"}),
		steps:   timer("tasktier_loop_step_seconds", "Time that a turn of the loop took to decide."),
		commits: timer("tasktier_loop_commit_seconds", "Time that a turn's records took to be stored, on a quorum if there are replicas."),
	}
	m.registry.MustRegister(m.finished, m.refusals, m.preemptions, m.waits, m.steps, m.commits,
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	if daemon.Kind != tier.Coordinator {
		m.zero("")
	}
	return m
}

var failures = []task.Reason{
	task.ReasonExitCode, task.ReasonSignal, task.ReasonTimeout, task.ReasonOutOfMemory, task.ReasonStartFailed, task.ReasonOutputFailed,
	task.ReasonPreempted, task.ReasonDeadhand, task.ReasonLost, task.ReasonNodeFault, task.ReasonTerminated,
}

// zero shows a route's usual counters before they first rise, or else a rate would miss that rise.
func (m *Metrics) zero(route string) {
	m.finished.WithLabelValues(route, string(task.Success), "")
	for _, reason := range failures {
		m.finished.WithLabelValues(route, string(task.Fail), m.reasons.label(string(reason)))
	}
	for _, reason := range []task.Reason{task.ReasonInsufficientResources, task.ReasonUnsatisfiable} {
		m.refusals.WithLabelValues(route, m.reasons.label(string(reason)))
	}
	m.preemptions.WithLabelValues(route)
	m.waits.WithLabelValues(route)
}

// Count takes a committed turn's events.
func (m *Metrics) Count(events tier.Events) {
	for _, e := range events {
		route, reason := m.routes.label(e.Route), m.reasons.label(string(e.Reason))
		switch {
		case e.Kind == tier.Started:
			m.waits.WithLabelValues(route).Observe(max(e.Waited, 0).Seconds())
		case e.Kind == tier.Ended && e.Reason == "":
			m.finished.WithLabelValues(route, string(task.Success), "").Inc()
		case e.Kind == tier.Ended:
			m.finished.WithLabelValues(route, string(task.Fail), reason).Inc()
		case e.Kind == tier.Refused:
			m.refusals.WithLabelValues(route, reason).Inc()
		case e.Kind == tier.Preempted:
			m.preemptions.WithLabelValues(route).Inc()
		}
	}
}

// Timed takes how long a turn took to step, and to commit (0 if it stored nothing).
func (m *Metrics) Timed(step, commit time.Duration) {
	m.steps.Observe(step.Seconds())
	if commit > 0 {
		m.commits.Observe(commit.Seconds())
	}
}

// ServeHTTP answers a scrape.
func (m *Metrics) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	now := prometheus.NewRegistry()
	now.MustRegister(m.read(r.Context()))
	// A compressor would cost an idle node master more memory than all the rest.
	promhttp.HandlerFor(prometheus.Gatherers{m.registry, now}, promhttp.HandlerOpts{DisableCompression: true}).ServeHTTP(w, r)
}

// bounded lets a label have only its first so many values. Routes and reasons also come from other
// daemons, and from settings that are reloaded.
type bounded struct {
	limit int
	mu    sync.Mutex
	known map[string]string
}

func (b *bounded) label(value string) string {
	if value == "" {
		return ""
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.known == nil {
		b.known = map[string]string{}
	}
	if b.known[value] == "" && len(b.known) < b.limit {
		b.known[value] = strings.ToValidUTF8(value, "\uFFFD")
	}
	return cmp.Or(b.known[value], overflow)
}
