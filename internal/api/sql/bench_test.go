package sql

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	_ "modernc.org/sqlite" // The same engine, for tables of its own.

	"github.com/tasktier/tasktier/internal/core/coordinator"
	"github.com/tasktier/tasktier/internal/core/row"
	"github.com/tasktier/tasktier/internal/host/loop"
	"github.com/tasktier/tasktier/internal/host/store"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

const benchTasks = 100_000

// busyCoordinator has a real loop whose core has 100,000 tasks, of which half have run.
func busyCoordinator(b *testing.B) (Daemon, *pair) {
	p, random := newPair(b, 500, benchTasks), rand.New(rand.NewPCG(1, 1))
	for i := range benchTasks {
		p.submit(&task.Spec{Command: sleep.Command, Route: []string{"default", "batch"}[i%2], Labels: map[string]string{"team": fmt.Sprint("t", i%20)}})
	}
	for ended := 0; ended < benchTasks/2; p.step() {
		ended += len(p.launched)
		p.end(len(p.launched), random)
	}
	log := slog.New(slog.DiscardHandler)
	dir, err := store.OpenDir(b.TempDir(), tier.Node)
	must(b, err)
	local, err := store.OpenLocal(dir, log)
	must(b, err)
	l := loop.New(loop.Config[*coordinator.Core]{
		Store: local, Carry: func(tier.Effect) {},
		Build: func(tier.Boot) (*coordinator.Core, error) { return p.coordinator, nil },
	})
	stopped := make(chan error)
	go func() { stopped <- l.Run(b.Context()) }()
	b.Cleanup(func() {
		must(b, <-stopped)
		must(b, local.Close())
		must(b, dir.Close())
	})
	for !l.Leading() {
		time.Sleep(time.Millisecond)
	}
	return Daemon{Read: func(ctx context.Context, look func(row.Source)) error {
		return l.Read(ctx, func(c *coordinator.Core) { look(c) })
	}}, p
}

// plainCopy returns a database in memory whose own table tasks has the daemon's rows.
func plainCopy(b *testing.B, d Daemon, t tree) *sql.DB {
	table, err := d.answer(b.Context(), t, "SELECT task_id, owner, route, state, node, cpu, labels FROM tasks")
	must(b, err)
	db, err := sql.Open("sqlite", ":memory:?_pragma=temp_store(memory)")
	must(b, err)
	db.SetMaxOpenConns(1)
	b.Cleanup(func() { db.Close() })
	_, err = db.Exec("CREATE TABLE tasks(task_id TEXT, owner TEXT, route TEXT, state TEXT, node TEXT, cpu REAL, labels TEXT)")
	must(b, err)
	for _, cells := range table.Rows {
		_, err = db.Exec("INSERT INTO tasks VALUES (?, ?, ?, ?, ?, ?, ?)", cells...)
		must(b, err)
	}
	return db
}

func timed(f func()) float64 {
	began := time.Now()
	f()
	return float64(time.Since(began)) / float64(time.Millisecond)
}

// costs has milliseconds. The process's CPU time depends less than the clock's on what else runs.
type costs struct{ wall, cpu []float64 }

func (c *costs) measure(b *testing.B, f func()) {
	used := func() float64 {
		var now unix.Timespec
		must(b, unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &now))
		return float64(now.Nano()) / 1e6
	}
	before := used()
	c.wall = append(c.wall, timed(f))
	c.cpu = append(c.cpu, used()-before)
}

func quantile(samples []float64, q float64) float64 {
	slices.Sort(samples)
	return samples[int(q*float64(len(samples)-1))]
}

// BenchmarkGrouping sets a grouping over a core's tasks, from the text to the rows, against the same
// grouping over a plain table, and against a scan that only reads the same columns of that table.
func BenchmarkGrouping(b *testing.B) {
	d, p := busyCoordinator(b)
	db := plainCopy(b, d, p)
	for _, c := range []struct{ name, grouping, scan string }{
		{"state", "SELECT state, count(*) FROM tasks GROUP BY state", "SELECT max(state) FROM tasks"},
		{"route,state", "SELECT route, state, sum(cpu) FROM tasks GROUP BY route, state", "SELECT max(route), max(state), sum(cpu) FROM tasks"},
		{"label", "SELECT labels ->> 'team', count(*) FROM tasks GROUP BY 1", "SELECT max(labels ->> 'team') FROM tasks"},
	} {
		b.Run(c.name, func(b *testing.B) {
			onPlain := func(query string) {
				_, err := db.Exec(query)
				must(b, err)
			}
			var ours, grouping, scan costs
			for b.Loop() {
				ours.measure(b, func() {
					_, err := d.answer(b.Context(), p, c.grouping)
					must(b, err)
				})
				grouping.measure(b, func() { onPlain(c.grouping) })
				scan.measure(b, func() { onPlain(c.scan) })
			}
			b.ReportMetric(quantile(ours.cpu, 0.5), "cpu-ms")
			b.ReportMetric(quantile(ours.cpu, 0.5)/quantile(grouping.cpu, 0.5), "cpu-x-grouping")
			b.ReportMetric(quantile(ours.cpu, 0.5)/quantile(scan.cpu, 0.5), "cpu-x-scan")
			b.ReportMetric(quantile(ours.wall, 0.5)/quantile(grouping.wall, 0.5), "wall-x-grouping")
			b.ReportMetric(quantile(ours.wall, 0.5)/quantile(scan.wall, 0.5), "wall-x-scan")
		})
	}
}

// BenchmarkTurnBesideQueries times a turn of the loop while four clients ask for all they can.
func BenchmarkTurnBesideQueries(b *testing.B) {
	d, p := busyCoordinator(b)
	ctx, cancel := context.WithCancel(b.Context())
	var clients sync.WaitGroup
	for _, query := range slices.Repeat([]string{"SELECT * FROM tasks ORDER BY lower(labels)", "SELECT count(*) FROM tasks a, tasks b WHERE a.task_id < b.task_id"}, 2) {
		clients.Go(func() {
			for ctx.Err() == nil {
				_, _ = d.answer(ctx, p, query) // These end at one limit or another.
			}
		})
	}
	var turns []float64
	for b.Loop() {
		turns = append(turns, timed(func() { must(b, d.Read(ctx, func(row.Source) {})) }))
		time.Sleep(time.Millisecond)
	}
	cancel()
	clients.Wait()
	b.ReportMetric(quantile(turns, 0.5), "p50-ms")
	b.ReportMetric(quantile(turns, 0.99), "p99-ms")
}
