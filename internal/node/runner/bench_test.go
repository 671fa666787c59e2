package runner

import (
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/node/peon/proc"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier/leaf"
)

const benchSlots = 16

// ends is a sink that passes on only what a benchmark's loop needs.
type ends chan leaf.Observation

func (e ends) Condition(leaf.Condition) {}

func (e ends) Observe(o leaf.Observation) {
	if o.Phase != leaf.Running {
		e <- o
	}
}

// churn runs count tasks of /bin/true, slots at a time, as a leaf's loop would.
func churn(b *testing.B, r *Runner, ended ends, count, slots int, memory int64) {
	prefix := strconv.FormatInt(time.Now().UnixNano(), 36) + "."
	for i := range count + slots {
		if i >= slots {
			o := <-ended
			if o.Run.State != task.Success {
				b.Fatalf("%+v", o)
			}
			r.Release(leaf.Release{Attempt: o.Attempt})
			r.Remove(leaf.Remove{Attempt: o.Attempt})
		}
		if i < count {
			id := prefix + strconv.Itoa(i)
			r.Launch(leaf.Launch{
				Attempt: id, Command: []string{"/bin/true"}, Resources: task.Resources{MilliCPU: 1000, Memory: memory},
				Env: map[string]string{"TASK_ID": id, "TASK_ATTEMPT": "1", "TASK_NODE": "n1", "TASK_PATH": "prod/az-a/n1"},
			})
		}
	}
}

func openBench(b *testing.B, config Config) (*Runner, ends) {
	ended := make(ends, 100)
	config.DataDir, config.Peon, config.Log = b.TempDir(), peonProgram, slog.New(slog.DiscardHandler)
	r, err := New(config, ended)
	must(b, err)
	return r, ended
}

// cpuTime is that of this process, and that of all the descendants that have been reaped.
func cpuTime() (own, below time.Duration) {
	read := func(who int) time.Duration {
		var usage syscall.Rusage
		_ = syscall.Getrusage(who, &usage)
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	return read(syscall.RUSAGE_SELF), read(syscall.RUSAGE_CHILDREN)
}

// bare forks and reaps count tasks, with no supervision at all.
func bare(b *testing.B, count int) {
	var slots sync.WaitGroup
	for slot := range benchSlots {
		slots.Go(func() {
			for i := slot; i < count; i += benchSlots {
				pid, err := syscall.ForkExec("/bin/true", []string{"/bin/true"}, &syscall.ProcAttr{Files: []uintptr{0, 1, 2}})
				if err != nil {
					b.Error(err)
					return
				}
				_, _ = syscall.Wait4(pid, nil, 0, nil)
			}
		})
	}
	slots.Wait()
}

// BenchmarkTask gives the CPU time of a task through the runner, peons' starts included, beside that
// of a bare fork, exec and wait. Run it with -benchtime 10000x.
func BenchmarkTask(b *testing.B) {
	for _, c := range []struct {
		name      string
		noCgroups bool
		memory    int64
	}{{name: "default"}, {name: "memory-limit", memory: 64 << 20}, {name: "no-cgroups", noCgroups: true}} {
		b.Run(c.name, func(b *testing.B) {
			if c.memory > 0 {
				newRig(b, Config{}).skipWithoutCgroups(b)
			}
			measure := func(f func()) (own, all, wall float64) {
				began := time.Now()
				ownBefore, belowBefore := cpuTime()
				f()
				ownAfter, belowAfter := cpuTime()
				each := func(d time.Duration) float64 { return float64(d.Microseconds()) / float64(b.N) }
				return each(ownAfter - ownBefore), each(ownAfter - ownBefore + belowAfter - belowBefore), each(time.Since(began))
			}
			_, bareCPU, bareWall := measure(func() { bare(b, b.N) })
			master, cpu, wall := measure(func() {
				r, ended := openBench(b, Config{NoCgroups: c.noCgroups})
				churn(b, r, ended, b.N, benchSlots, c.memory)
				r.Close()
			})
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(bareCPU, "bare-µs")
			b.ReportMetric(cpu-bareCPU, "extra-µs")
			b.ReportMetric(master, "master-µs")
			b.ReportMetric(bareWall/wall, "rate/bare")
		})
	}
}

// BenchmarkPeonMemory gives the mean PSS of 50 peons that each run a task: new ones, and the worst of
// eight points in a long run of reuse. Run it with -benchtime 1x.
func BenchmarkPeonMemory(b *testing.B) {
	const peons = 50
	r, ended := openBench(b, Config{})
	defer r.Close()
	meanPSS := func(round string) (kib float64) {
		for i := range peons {
			r.Launch(sleeper(fmt.Sprint(round, i)))
		}
		for len(r.Usage(b.Context())) < peons {
			time.Sleep(10 * time.Millisecond)
		}
		time.Sleep(1100 * time.Millisecond) // so that each has made a round
		r.mu.Lock()
		for _, a := range r.attempts {
			kib += float64(proc.Field(fmt.Sprintf("/proc/%d/smaps_rollup", a.peon.entry.Process.PID), "\nPss:"))
		}
		r.mu.Unlock()
		for i := range peons {
			r.Stop(leaf.Stop{Attempt: fmt.Sprint(round, i), Reason: task.ReasonTerminated})
			r.Release(leaf.Release{Attempt: (<-ended).Attempt})
		}
		return kib / peons
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(meanPSS("new"), "new-KiB")
	var worst float64
	for round := range 8 {
		churn(b, r, ended, 55*peons, peons, 0)
		worst = max(worst, meanPSS(fmt.Sprint("reused", round, ".")))
	}
	b.ReportMetric(worst, "reused-KiB")
}
