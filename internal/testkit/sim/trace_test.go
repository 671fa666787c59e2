package sim_test

import (
	"encoding/csv"
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/testkit/sim"
	"github.com/tasktier/tasktier/routes"
	"github.com/tasktier/tasktier/task"
)

var (
	traceNodes = flag.String("nodes", "", "a CSV file of nodes, with the columns cpu_milli, memory_mib and gpu")
	traceTasks = flag.String("tasks", "", "a CSV file of tasks, with cpu_milli, memory_mib, num_gpu, qos, creation_time and deletion_time")
)

// traced is one row of a trace.
type traced struct {
	size   task.Resources
	qos    string
	length time.Duration
}

func readTrace(b *testing.B, path, gpuColumn string) (rows []traced) {
	file, err := os.Open(path)
	if err != nil {
		b.Fatalf("name the trace with -nodes FILE -tasks FILE: %v", err)
	}
	defer file.Close()
	records, err := csv.NewReader(file).ReadAll()
	if err != nil || len(records) < 2 {
		b.Fatalf("%s has no rows: %v", path, err)
	}
	for line, record := range records[1:] {
		number := func(column string) int64 {
			i := slices.Index(records[0], column)
			if i < 0 {
				b.Fatalf("%s has no column %s", path, column)
			}
			n, err := strconv.ParseInt(record[i], 10, 64)
			if err != nil {
				b.Fatalf("%s:%d: %s: %v", path, line+2, column, err)
			}
			return n
		}
		row := traced{size: task.Resources{MilliCPU: number("cpu_milli"), Memory: number("memory_mib") << 20}}
		if gpus := number(gpuColumn); gpus > 0 {
			row.size.Named = map[string]int64{"gpu": gpus}
		}
		if qos := slices.Index(records[0], "qos"); qos >= 0 {
			row.qos, row.length = record[qos], time.Duration(number("deletion_time")-number("creation_time"))*time.Second
		}
		rows = append(rows, row)
	}
	return rows
}

// traceTree deals the nodes, in their order, to sixteen zones of one cluster.
func traceTree(nodes []traced) (*sim.World, *sim.Daemon, *starts) {
	w := sim.New(1)
	w.Large = true
	top := w.Branch(sim.Master{Name: "prod"})
	var zones []*sim.Daemon
	for i := range 16 {
		zones = append(zones, w.Branch(sim.Master{Name: fmt.Sprint("az-", i), Parent: top}))
	}
	for i, node := range nodes {
		w.Node(sim.Master{Name: fmt.Sprint("n", i), Parent: zones[i*len(zones)/len(nodes)], Capacity: node.size})
	}
	strict, urgent := routes.New(routes.Default, "prod"), routes.New("urgent", "prod")
	strict.WhenFull, urgent.WhenFull, urgent.Priority = []routes.Step{routes.Fail}, []routes.Step{routes.Preempt, routes.Wait}, 1
	c := w.Coordinator("c", []routes.Route{strict, urgent}, top)
	w.Run(time.Second)
	return w, c, watchStarts(w)
}

func packed(row traced, length time.Duration) *task.Spec {
	return &task.Spec{Command: sim.Command(length), Resources: task.Request(row.size), Placement: &task.Placement{Strategy: task.Pack}, Rerun: new(false)}
}

// fill offers the tasks, four in each millisecond, again and again until a whole round places none.
func fill(w *sim.World, c *sim.Daemon, seen *starts, tasks []traced) {
	for before := -1; len(*seen) > before; w.Run(time.Second) {
		before = len(*seen)
		for i, row := range tasks {
			if c.Submit(packed(row, 1e4*time.Hour)); i%4 == 3 {
				w.Run(time.Millisecond)
			}
		}
	}
}

// flatBestFit is a scheduler that knows every node. It puts each task where the least is left over,
// as the mean share of the resources that the node has.
func flatBestFit(nodes, tasks []traced) (placed task.Resources) {
	free := slices.Clone(nodes)
	for progress := true; progress; {
		progress = false
		for _, row := range tasks {
			best, least := -1, 0.0
			for i, node := range nodes {
				if !free[i].size.Covers(row.size) {
					continue
				}
				left, kinds := float64(free[i].size.MilliCPU-row.size.MilliCPU)/float64(node.size.MilliCPU), 2.0
				left += float64(free[i].size.Memory-row.size.Memory) / float64(node.size.Memory)
				if gpus := node.size.Named["gpu"]; gpus > 0 {
					left, kinds = left+float64(free[i].size.Named["gpu"]-row.size.Named["gpu"])/float64(gpus), 3
				}
				if best < 0 || left/kinds < least {
					best, least = i, left/kinds
				}
			}
			if best >= 0 {
				free[best].size, placed, progress = free[best].size.Minus(row.size), placed.Plus(row.size), true
			}
		}
	}
	return placed
}

// BenchmarkTracePacking compares what a three-level tree places with what a flat scheduler does.
func BenchmarkTracePacking(b *testing.B) {
	nodes, tasks := readTrace(b, *traceNodes, "gpu"), readTrace(b, *traceTasks, "num_gpu")
	for b.Loop() {
		w, c, seen := traceTree(nodes)
		fill(w, c, seen, tasks)
		var placed task.Resources
		for _, p := range *seen {
			placed = placed.Plus(p.Resources)
		}
		flat := flatBestFit(nodes, tasks)
		b.ReportMetric(100*float64(placed.MilliCPU)/float64(flat.MilliCPU), "%-of-flat-CPU")
		b.ReportMetric(100*float64(placed.Named["gpu"])/float64(flat.Named["gpu"]), "%-of-flat-GPUs")
		b.ReportMetric(float64(w.Tally.Refusals)/float64(len(*seen)), "refusals/placed")
		b.ReportMetric(float64(len(*seen)), "placed")
	}
}

// BenchmarkTracePreemption fills the tree with best-effort tasks, and a minute later offers the
// latency-sensitive ones, ten a second, each for its own length.
func BenchmarkTracePreemption(b *testing.B) {
	nodes, tasks := readTrace(b, *traceNodes, "gpu"), readTrace(b, *traceTasks, "num_gpu")
	of := func(qos string) []traced {
		return slices.DeleteFunc(slices.Clone(tasks), func(row traced) bool { return row.qos != qos })
	}
	for b.Loop() {
		w, c, seen := traceTree(nodes)
		fill(w, c, seen, of("BE"))
		w.Run(time.Minute)
		fillers, urgent, submitted := len(*seen), of("LS"), map[string]time.Duration{}
		for i, row := range urgent {
			spec := packed(row, row.length)
			spec.ID, spec.Route = fmt.Sprint("ls-", i), "urgent"
			submitted[spec.ID] = w.Now
			c.Submit(spec)
			w.Run(100 * time.Millisecond)
		}
		w.Run(10 * time.Second)
		var waits []time.Duration
		var wanted, evicted int64
		for _, p := range (*seen)[fillers:] {
			waits, wanted = append(waits, p.Began-submitted[p.Task()]), wanted+p.Resources.MilliCPU
		}
		victims, lost := 0, 0.0
		for _, p := range (*seen)[:fillers] {
			if p.Run.Reason == task.ReasonPreempted {
				victims, evicted = victims+1, evicted+p.Resources.MilliCPU
				lost += p.Run.FinishedAt.Sub(p.Run.StartedAt).Hours() * float64(p.Resources.MilliCPU) / 1000
			}
		}
		slices.Sort(waits)
		b.ReportMetric(float64(len(urgent)-len(waits)), "never-started")
		b.ReportMetric(waits[len(waits)/2].Seconds()*1000, "median-wait-ms")
		b.ReportMetric(waits[len(waits)*99/100].Seconds()*1000, "p99-wait-ms")
		b.ReportMetric(float64(victims)/float64(len(waits)), "victims/start")
		b.ReportMetric(float64(evicted)/float64(wanted), "CPU-evicted/CPU-started")
		b.ReportMetric(lost, "core-hours-lost")
	}
}
