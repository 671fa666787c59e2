package sim_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/core/coordinator"
	"github.com/tasktier/tasktier/internal/core/coordinator/teams"
	"github.com/tasktier/tasktier/internal/testkit/sim"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// meter sums the core-seconds that each job's processes run for, from a time on.
type meter struct {
	w     *sim.World
	from  time.Duration
	live  map[*sim.Process]bool
	spent map[string]float64
}

func (m *meter) Started(p *sim.Process) { m.live[p] = true }

func (m *meter) Ended(p *sim.Process) {
	delete(m.live, p)
	job, _, _ := strings.Cut(p.Task(), ".")
	m.spent[job] += max(m.w.Now-max(p.Began, m.from), 0).Seconds() * float64(p.Resources.MilliCPU) / 1000
}

// read returns each job's part of what the cores could have done.
func (m *meter) read(cores int) map[string]float64 {
	for p := range m.live {
		m.Ended(p)
	}
	for job := range m.spent {
		m.spent[job] /= float64(cores) * (m.w.Now - m.from).Seconds()
	}
	return m.spent
}

// sharedFleet is a coordinator over so many nodes of eight cores.
func sharedFleet(nodes int, settings teams.Settings) (*sim.World, *sim.Daemon) {
	w := sim.New(1)
	w.Large, w.Teams = true, settings
	c := w.Coordinator("c", nil, zone(w, nil, nodes, 8))
	w.Run(time.Second)
	return w, c
}

func submitAs(t testing.TB, c *sim.Daemon, user string, job *task.Job) {
	sim.Do(c, func(core *coordinator.Core) {
		if _, _, err := core.SubmitJob(tier.Caller{Name: user}, job); err != nil {
			t.Error(err)
		}
	}, nil)
}

func flood(id string, cores int) *task.Job {
	return array(id, 10_000_000, task.Spec{Command: sim.Command(0), Resources: task.Request(sim.Cores(cores))})
}

func TestFloodingTeamsHoldTheirShares(t *testing.T) {
	const nodes = 8
	settings := teams.Settings{Limits: map[string]teams.Limits{"ml": {Share: 3}}, HalfLife: 24 * time.Hour}
	contest := func(length time.Duration, users [2]string, cores [2]int) map[string]float64 {
		w, c := sharedFleet(nodes, settings)
		jitter(w, length)
		m := &meter{w: w, from: w.Now + 10*length, live: map[*sim.Process]bool{}, spent: map[string]float64{}}
		w.Watchers = append(w.Watchers, m)
		submitAs(t, c, users[1], flood("etl", cores[1]))
		submitAs(t, c, users[0], flood("ml", cores[0]))
		w.Run(40 * length)
		return m.read(8 * nodes)
	}
	for _, length := range []time.Duration{50 * time.Millisecond, time.Minute} {
		alone := contest(length, [2]string{"ml", "ml"}, [2]int{1, 1})
		for _, cores := range [][2]int{{1, 1}, {8, 1}, {1, 8}} {
			had := contest(length, [2]string{"ml", "etl"}, cores)
			busy := had["ml"] + had["etl"]
			share, against := had["ml"]/busy, busy/(alone["ml"]+alone["etl"])
			t.Logf("tasks of %v and %v cores: ml held %.1f%%, and the fleet was %.1f%% as busy as with one team", length, cores, 100*share, 100*against)
			if math.Abs(share-0.75) > 0.05 || (cores[0] == cores[1] && against < 0.99) {
				t.Errorf("tasks of %v and %v cores: the shares are not 3 to 1, or room was left idle", length, cores)
			}
		}
	}
}

func TestANewcomerGetsTheFirstRoomBehindAFlood(t *testing.T) {
	w, c := sharedFleet(2, teams.Settings{})
	jitter(w, time.Minute)
	submitAs(t, c, "ml", array("flood", 100_000, task.Spec{Command: sim.Command(0)}))
	w.Run(5 * time.Minute)
	seen := watchStarts(w)
	submitAs(t, c, "bi", array("late", 1, task.Spec{Command: sim.Command(0)}))
	w.Run(time.Millisecond)
	status, _ := c.Tasks().Status("flood.s.9999")
	if want := "team ml has 100% of the fleet and a share of 50%; team bi goes first"; !strings.Contains(status.Message, want) {
		t.Errorf("the flood is told: %s", status.Message)
	}
	if w.Run(time.Minute); (*seen)[0].Task() != "late.s.0" {
		t.Errorf("%s took the first room", (*seen)[0].Task())
	}
}

func TestPastUseMovesAWeightByAtMostTwo(t *testing.T) {
	w, c := sharedFleet(4, teams.Settings{HalfLife: time.Hour})
	jitter(w, time.Minute)
	submitAs(t, c, "ml", flood("ml", 1))
	w.Run(time.Hour)
	submitAs(t, c, "etl", flood("etl", 1))
	w.Run(4 * time.Minute)
	if early := c.Coordinator().Teams()[0]; early.Name != "etl" || early.Used < 0.65 || early.Used > 0.82 {
		t.Errorf("after an hour without the fleet, %s has %.2f of it", early.Name, early.Used)
	}
	if w.Run(3 * time.Hour); math.Abs(c.Coordinator().Teams()[0].Used-0.5) > 0.05 {
		t.Errorf("in the end it has %.2f", c.Coordinator().Teams()[0].Used)
	}
}

func TestATeamAtItsQuotaSaysSoAndBlocksNobody(t *testing.T) {
	w, c := sharedFleet(2, teams.Settings{Limits: map[string]teams.Limits{"ml": {Max: sim.Cores(3), MaxPending: 2}}})
	jitter(w, time.Hour)
	submitAs(t, c, "ml", array("big", 1, task.Spec{Command: sim.Command(0), Resources: task.Request(sim.Cores(4))}))
	submitAs(t, c, "ml", flood("ml", 1))
	submitAs(t, c, "etl", array("etl", 13, task.Spec{Command: sim.Command(0)}))
	w.Run(5 * time.Minute)
	for id, want := range map[string]string{"ml.s.3": "team ml holds 3 of its 3 CPU", "big.s.0": "needs 4 CPU, and team ml may hold only 3"} {
		if status, _ := c.Tasks().Status(id); status.Reason != task.ReasonQuota || !strings.HasPrefix(status.Message, want) {
			t.Errorf("%s is %s: %s", id, status.Reason, status.Message)
		}
	}
	if etl, _ := c.Coordinator().Job("etl"); etl.Counts.Running != 13 {
		t.Errorf("the other team has %+v", etl.Counts)
	}
	sim.Do(c, func(core *coordinator.Core) {
		for user, refused := range map[string]bool{"ml": true, "etl": false} {
			if _, _, err := core.Submit(tier.Caller{Name: user}, []*task.Spec{{Command: sim.Command(0)}}); (err != nil) != refused {
				t.Errorf("past the max_pending of ml, %s gets %v", user, err)
			}
		}
	}, nil)
	w.Run(time.Second)
}

// BenchmarkQueue times one task of a flood through a simulated tree, beside what else waits.
func BenchmarkQueue(b *testing.B) {
	absent := func(n int) *task.Job {
		job := &task.Job{ID: "absent", Stages: []task.Stage{{Name: "s", Task: task.Spec{Command: sim.Command(0)}}}}
		for i := range n {
			job.Stages[0].Partitions = append(job.Stages[0].Partitions, task.Partition{Node: fmt.Sprint("gone", i)})
		}
		return job
	}
	for _, load := range []struct {
		name          string
		teams, pinned int
	}{{"one team", 1, 0}, {"1000 teams", 1000, 0}, {"10000 absent nodes", 1, 10_000}, {"100000 absent nodes", 1, 100_000}} {
		b.Run(load.name, func(b *testing.B) {
			w, c := sharedFleet(8, teams.Settings{HalfLife: 24 * time.Hour})
			jitter(w, 2*time.Second)
			if load.pinned > 0 {
				submitAs(b, c, "other", absent(load.pinned))
			}
			for i := range load.teams {
				submitAs(b, c, fmt.Sprint("team", i), flood(fmt.Sprint("j", i), 1))
			}
			w.Run(time.Minute)
			seen := watchStarts(w)
			for n := 1; b.Loop(); n++ {
				w.RunUntil(10*time.Millisecond, time.Minute, func() bool { return len(*seen) >= n })
			}
		})
	}
}
