package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	"github.com/tasktier/tasktier/internal/testkit/sim"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// simulated is the real cores on a simulated clock and network, with no store and no processes.
type simulated struct {
	*sim.World
	coordinator *sim.Daemon
	started     int
	// profile and room are the largest parts of a summary that the coordinator was sent, in bytes.
	profile, room int
}

// Started implements sim.Watcher.
func (s *simulated) Started(p *sim.Process) {
	s.started++
	p.Env = nil // Nothing reads it here, and millions of them take gigabytes.
}

// Ended implements sim.Watcher.
func (s *simulated) Ended(*sim.Process) {}

// simulate returns a cluster of zones, whose every node the coordinator sees.
func simulate(ctx context.Context, zones, nodesPerZone, cores int) (*simulated, error) {
	s := &simulated{World: sim.New(1)}
	s.Large, s.Watchers, s.Tamper = true, []sim.Watcher{s}, s.weighSummary
	cluster := s.Branch(sim.Master{Name: clusterLevel, Level: clusterLevel})
	for z := range zones {
		zone := s.Branch(sim.Master{Name: fmt.Sprint("az-", z), Level: "az", Parent: cluster})
		for n := range nodesPerZone {
			s.Node(sim.Master{Name: fmt.Sprint("n", z*nodesPerZone+n), Parent: zone, Capacity: sim.Cores(cores)})
		}
	}
	s.coordinator = s.Coordinator(coordinatorLevel, nil, cluster)
	return s, s.runUntil(ctx, func() bool {
		return s.coordinator.Core() != nil && s.coordinator.Tasks().Tree().Capacity.Free.Equal(sim.Cores(zones*nodesPerZone*cores))
	})
}

func (s *simulated) weighSummary(_, to *sim.Daemon, m tier.Message) *tier.Message {
	if to != s.coordinator {
		return &m
	}
	room, _ := json.Marshal(m.Room) // Whatever is in a message can be encoded.
	if s.room = max(s.room, len(room)); m.Reports != nil && m.Reports.Profile != nil {
		profile, _ := json.Marshal(m.Reports.Profile)
		s.profile = max(s.profile, len(profile))
	}
	return &m
}

func (s *simulated) runUntil(ctx context.Context, done func() bool) error {
	finished := s.RunUntil(time.Millisecond, time.Hour, func() bool { return done() || ctx.Err() != nil || len(s.Violations()) > 0 })
	if broken := s.Violations(); len(broken) > 0 {
		return errors.New(strings.Join(broken, "; "))
	}
	if !finished {
		return errors.New("the simulated fleet has not finished after an hour")
	}
	return ctx.Err()
}

// place returns the CPU time of a job of n short tasks, from its submission to its success.
func (s *simulated) place(ctx context.Context, id string, n int) (time.Duration, error) {
	job := array(n, sim.Command(10*time.Millisecond))
	job.ID = id
	runtime.GC() // What building the fleet left behind is no cost of a placement.
	before := ownCPU()
	s.coordinator.SubmitJob(&job)
	var status task.JobStatus
	err := s.runUntil(ctx, func() bool {
		status, _ = s.coordinator.Coordinator().Job(id) // It is unknown until the coordinator's next turn.
		return status.State.Final()
	})
	if err == nil && status.Counts != (task.Counts{Success: n}) {
		err = fmt.Errorf("not all of %d simulated tasks succeeded: %+v", n, status)
	}
	return ownCPU() - before, err
}

func (b *bench) timePlacement(ctx context.Context, zones, nodesPerZone int) (costs samples, summary int, err error) {
	n := b.size(10_000, 100)
	s, err := simulate(ctx, zones, nodesPerZone, slots)
	for round := 0; round < b.rounds && err == nil; round++ {
		var cpu time.Duration
		cpu, err = s.place(ctx, fmt.Sprint("job", round), n)
		costs.add(float64(cpu.Microseconds()) / float64(n))
	}
	return costs, s.profile + s.room, err
}

func (b *bench) scale(ctx context.Context) error {
	few, many := b.size(100, 1), b.size(1000, 1)
	small, smallSummary, err := b.timePlacement(ctx, 10, few)
	if err != nil {
		return err
	}
	large, largeSummary, err := b.timePlacement(ctx, 100, many)
	if err != nil {
		return err
	}
	b.add(fmt.Sprintf("Simulated, %s nodes against %s: CPU a placement", count(100*many), count(10*few)),
		large.median()/small.median(), "×", atMost(2), "%v µs against %v", large, small)
	b.add("… the size of the cluster's summary", float64(largeSummary)/float64(smallSummary), "×", atMost(1), "%s bytes against %s", count(largeSummary), count(smallSummary))
	return nil
}

// record has the shape of Nomad's "two million container challenge": tasks that stay, until all run
// at once. The release has a row of the same name, so that recordAgainstRelease can run either.
func (b *bench) record(ctx context.Context) error {
	const zones, perNode, jobs = 10, 328, 10
	// Go would otherwise let the heap grow to twice what is live.
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(12 << 30))
	nodes := zones * b.size(610, 1)
	n := min(jobs*b.size(200_000, 1), nodes*perNode)
	s, err := simulate(ctx, zones, nodes/zones, perNode)
	if err != nil {
		return err
	}
	s.Tamper = nil
	began := time.Now()
	for i := range jobs {
		job := array(n/jobs, sim.Command(24*time.Hour))
		job.ID = fmt.Sprint("job", i)
		s.coordinator.SubmitJob(&job)
		err := s.runUntil(ctx, func() bool {
			status, _ := s.coordinator.Coordinator().Job(job.ID) // It is unknown until the coordinator's next turn.
			return status.Counts.Running == n/jobs || status.Counts.Fail > 0
		})
		if err != nil {
			return err
		}
	}
	if s.started != n {
		return fmt.Errorf("%d simulated processes started for %d tasks", s.started, n)
	}
	took := time.Since(began)
	memory, err := memoryOf(os.Getpid(), "Anonymous")
	b.add(fmt.Sprintf("Simulated: %s tasks running on %s nodes", count(n), count(nodes)), took.Seconds(), " s", goal{},
		"one run, of all daemons in turn on one thread, in %s MiB", number(memory/mib))
	return err
}
