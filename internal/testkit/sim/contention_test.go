package sim_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/testkit/sim"
	"github.com/tasktier/tasktier/routes"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier/leaf"
)

// starts collects every process that starts.
type starts []*sim.Process

func (s *starts) Started(p *sim.Process) { *s = append(*s, p) }
func (*starts) Ended(*sim.Process)       {}

func watchStarts(w *sim.World) *starts {
	s := new(starts)
	w.Watchers = append(w.Watchers, s)
	return s
}

// zone makes a branch with so many like nodes.
func zone(w *sim.World, parent *sim.Daemon, nodes, cores int) *sim.Daemon {
	az := w.Branch(sim.Master{Name: "az", Parent: parent, Level: "az"})
	for i := range nodes {
		w.Node(sim.Master{Name: fmt.Sprint("az-n", i), Parent: az, Capacity: sim.Cores(cores)})
	}
	return az
}

func array(id string, count int, spec task.Spec) *task.Job {
	return &task.Job{ID: id, Stages: []task.Stage{{Name: "s", Count: &count, Task: spec}}}
}

func jitter(w *sim.World, length time.Duration) {
	w.Behave = func(*sim.Daemon, leaf.Launch) (time.Duration, int) { return w.Between(length/2, 3*length/2), 0 }
}

func TestEqualCoordinatorsShareATier(t *testing.T) {
	for _, length := range []time.Duration{5 * time.Millisecond, 200 * time.Millisecond, 10 * time.Second} {
		w := sim.New(1)
		w.Large = true
		jitter(w, length)
		seen, top := watchStarts(w), w.Branch(sim.Master{Name: "prod"})
		zone(w, top, 4, 4)
		first, second := w.Coordinator("first", nil, top), w.Coordinator("second", nil, top)
		w.Run(time.Second)
		first.SubmitJob(array("first", 1_000_000, task.Spec{Command: sim.Command(0)}))
		w.Run(20 * length)
		*seen = nil
		second.SubmitJob(array("second", 1_000_000, task.Spec{Command: sim.Command(0)}))
		w.Run(60*length + time.Second/2)
		firsts := 0
		for _, p := range *seen {
			if p.Task()[0] == 'f' {
				firsts++
			}
		}
		share, capacity := float64(firsts)/float64(len(*seen)), 16*float64(60*length+time.Second/2)/float64(length+time.Millisecond)
		t.Logf("tasks of %v: the first has %.1f%% of %d starts, which is %.0f%% of what would fit", length, 100*share, len(*seen), 100*float64(len(*seen))/capacity)
		if share < 0.4 || share > 0.6 || float64(len(*seen)) < 0.85*capacity {
			t.Errorf("tasks of %v: the tier is not shared evenly, or not kept full", length)
		}
	}
}

func TestCoordinatorsShareATierByWhatTheyHold(t *testing.T) {
	for _, c := range []struct {
		name         string
		cores        int
		short, large time.Duration
	}{
		{"eight times as large, of 200 ms", 8, 200 * time.Millisecond, 200 * time.Millisecond},
		{"eight times as large, of minutes", 8, 2 * time.Minute, 2 * time.Minute},
		{"ten times as long", 1, 10 * time.Second, 100 * time.Second},
	} {
		w := sim.New(1)
		w.Large = true
		w.Behave = func(_ *sim.Daemon, l leaf.Launch) (time.Duration, int) {
			length, _ := time.ParseDuration(l.Command[1])
			return w.Between(length/2, 3*length/2), 0
		}
		seen, top := watchStarts(w), zone(w, nil, 4, 16)
		large, small := w.Coordinator("large", nil, top), w.Coordinator("small", nil, top)
		w.Run(time.Second)
		large.SubmitJob(array("large", 1_000_000, task.Spec{Command: sim.Command(c.large), Resources: task.Request(sim.Cores(c.cores))}))
		w.Run(c.large)
		small.SubmitJob(array("small", 1_000_000, task.Spec{Command: sim.Command(c.short)}))
		w.Run(3*c.large + 3*time.Second)
		*seen = nil
		w.Run(12*c.large + 5*time.Second)
		held := map[byte]float64{}
		for _, p := range *seen {
			if p.Run.State.Final() {
				held[p.Task()[0]] += float64(p.Resources.MilliCPU) * p.Run.FinishedAt.Sub(p.Run.StartedAt).Seconds()
			}
		}
		share := held['s'] / (held['s'] + held['l'])
		t.Logf("beside tasks %s, small ones hold %.1f%%", c.name, 100*share)
		// Room that is too small for a large task goes to small ones, whoever's turn it is.
		if !(share > 0.45 && share < 0.65) {
			t.Errorf("beside tasks %s, the tier is not shared evenly", c.name)
		}
	}
}

func TestAHigherPriorityThatWaitsGoesBeforeAnotherCoordinatorsFlood(t *testing.T) {
	w := sim.New(1)
	jitter(w, 2*time.Second)
	seen, top := watchStarts(w), zone(w, nil, 4, 4)
	urgent := routes.New(routes.Default, "az")
	urgent.Priority = 10
	batch, realtime := w.Coordinator("batch", nil, top), w.Coordinator("realtime", []routes.Route{urgent}, top)
	w.Run(time.Second)
	batch.SubmitJob(array("batch", 1_000_000, task.Spec{Command: sim.Command(0)}))
	w.Run(5 * time.Second)
	realtime.SubmitJob(array("realtime", 100, task.Spec{Command: sim.Command(0)}))
	w.Run(10 * time.Millisecond)
	*seen = nil
	w.Run(time.Minute)
	for _, p := range (*seen)[:99] {
		if p.Task()[0] != 'r' {
			t.Fatalf("%s started while realtime tasks waited", p.Task())
		}
	}
}

func TestAWholeNodeTaskStartsBehindAnotherCoordinatorsShortTasks(t *testing.T) {
	w := sim.New(1)
	w.Large = true
	jitter(w, 50*time.Millisecond)
	top := zone(w, nil, 2, 4)
	patient := routes.New(routes.Default, "az")
	patient.ReserveAfter = task.Duration(5 * time.Second)
	flood, c := w.Coordinator("flood", nil, top), w.Coordinator("c", []routes.Route{patient}, top)
	w.Run(time.Second)
	flood.SubmitJob(array("flood", 10_000_000, task.Spec{Command: sim.Command(0)}))
	w.Run(time.Second)
	c.Submit(&task.Spec{ID: "whole", Command: sim.Command(0), Resources: task.Request(sim.Cores(4))})
	w.Run(6 * time.Second)
	if status, _ := c.Tasks().Status("whole"); status.State != task.Success {
		t.Errorf("a second after reserve_after it is %s: %s", status.State, status.Message)
	}
}

func TestAKeyKeepsItsNode(t *testing.T) {
	const keys = 2000
	w := sim.New(1)
	w.Large = true
	seen, top := watchStarts(w), w.Branch(sim.Master{Name: "prod"})
	az := zone(w, top, 9, keys)
	c := w.Coordinator("c", nil, top)
	place := func(id string) map[string]string {
		w.Run(time.Second)
		stage := task.Stage{Name: "s", Task: task.Spec{Command: sim.Command(time.Second)}, MaxParallel: 200}
		for i := range keys {
			stage.Partitions = append(stage.Partitions, task.Partition{Key: fmt.Sprint("part-", i)})
		}
		*seen = nil
		c.SubmitJob(&task.Job{ID: id, Stages: []task.Stage{stage}})
		w.Run(20 * time.Second)
		nodes := map[string]string{}
		for _, p := range *seen {
			nodes[p.Env["TASK_INDEX"]] = p.Node.Peer.Name
		}
		if len(nodes) != keys {
			t.Fatalf("%d of %d tasks ran", len(nodes), keys)
		}
		return nodes
	}
	first, second := place("first"), place("second")
	w.Node(sim.Master{Name: "tenth", Parent: az, Capacity: sim.Cores(keys)})
	moved := 0
	for key, node := range place("third") {
		if first[key] != second[key] || (node != first[key] && node != "tenth") {
			t.Fatalf("key %s went to %s, %s, then %s", key, first[key], second[key], node)
		}
		if node == "tenth" {
			moved++
		}
	}
	if t.Logf("a tenth node took %.1f%% of the keys", 100*float64(moved)/keys); moved < keys*5/100 || moved > keys*15/100 {
		t.Error("that is not 5 to 15%")
	}
}

func TestSpeculationHalvesAJobWithASlowNode(t *testing.T) {
	took := func(speculate bool) time.Duration {
		w := sim.New(1)
		w.Behave = func(node *sim.Daemon, _ leaf.Launch) (time.Duration, int) {
			length := w.Between(9*time.Second, 11*time.Second)
			if node.Peer.Name == "az-n3" {
				length *= 10
			}
			return length, 0
		}
		c := w.Coordinator("c", nil, zone(w, nil, 8, 4))
		w.Run(time.Second)
		job := array("j", 64, task.Spec{Command: sim.Command(0)})
		job.Stages[0].Speculate = speculate
		// What fits no node wants none of the room.
		c.Submit(&task.Spec{Command: sim.Command(0), Resources: task.Request(sim.Cores(99))})
		c.SubmitJob(job)
		w.RunUntil(100*time.Millisecond, time.Hour, func() bool { status, _ := c.Coordinator().Job("j"); return status.State.Final() })
		took := w.Now - time.Second
		w.Run(time.Second)
		if status, _ := c.Coordinator().Job("j"); status.Counts.Success != 64 || c.Tasks().Tree().Running > 0 {
			t.Errorf("the job ended with %+v, and %d attempts left running", status.Counts, c.Tasks().Tree().Running)
		}
		return took
	}
	plain, speculating := took(false), took(true)
	if t.Logf("%v without speculation, %v with", plain, speculating); 2*speculating > plain {
		t.Error("that is more than half")
	}
}
