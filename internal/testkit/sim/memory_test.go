package sim_test

import (
	"runtime"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/testkit/sim"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

func TestAJobOfMillionsIsStoredAsARange(t *testing.T) {
	records := func(count int) int {
		w := sim.New(1)
		c := w.Coordinator("c", nil, zone(w, nil, 1, 4))
		w.Run(time.Second)
		c.SubmitJob(array("j", count, task.Spec{Command: sim.Command(time.Hour)}))
		w.Run(time.Minute)
		if status, _ := c.Coordinator().Job("j"); status.Counts != (task.Counts{Pending: count - 4, Running: 4}) {
			t.Errorf("the job has %+v", status.Counts)
		}
		return c.Records()
	}
	if few, many := records(10), records(task.MaxJobTasks); few != many {
		t.Errorf("ten tasks take %d records, and ten million %d", few, many)
	}
}

func TestRecordsLevelOffUnderEndlessLoad(t *testing.T) {
	w := sim.New(1)
	w.History = tier.History{Keep: time.Hour, Max: 50}
	c := w.Coordinator("c", nil, zone(w, nil, 2, 4))
	w.Run(time.Second)
	after := func(rounds int) (records int) {
		for range rounds {
			c.SubmitJob(array("", 5, task.Spec{Command: sim.Command(time.Millisecond)}))
			c.Submit(&task.Spec{Command: sim.Command(time.Millisecond, 1), Notify: &task.Notify{URL: "http://user"}})
			w.Run(time.Second)
		}
		w.Run(time.Minute)
		for _, d := range w.Daemons {
			records += d.Records()
		}
		return records
	}
	if early, late := after(100), after(400); late > early+early/20 {
		t.Errorf("there were %d records, and after five times the load %d", early, late)
	}
}

func heap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// BenchmarkWaitingJob reports what a job of a million tasks adds to the heap while it waits.
func BenchmarkWaitingJob(b *testing.B) {
	for b.Loop() {
		w := sim.New(1)
		c := w.Coordinator("c", nil, zone(w, nil, 0, 0))
		w.Run(time.Second)
		before := heap()
		c.SubmitJob(array("j", 1_000_000, task.Spec{Command: sim.Command(time.Hour)}))
		w.Run(time.Minute)
		b.ReportMetric((heap()-before)/1024, "KiB")
		runtime.KeepAlive(w)
	}
}

// BenchmarkFinishedJobs reports what a task leaves in the heap once it has left the history, while its job has not.
func BenchmarkFinishedJobs(b *testing.B) {
	const size, jobs = 3000, 40
	for b.Loop() {
		w := sim.New(1)
		w.Large, w.History = true, tier.History{Keep: 24 * time.Hour, Max: size}
		c := w.Coordinator("c", nil, zone(w, nil, 4, 256))
		w.Run(time.Second)
		after := func() float64 {
			for range jobs {
				c.SubmitJob(array("", size, task.Spec{Command: sim.Command(time.Second)}))
				w.Run(10 * time.Second)
			}
			return heap()
		}
		before := after()
		b.ReportMetric((after()-before)/(size*jobs), "B/task")
		runtime.KeepAlive(w)
	}
}
