package sim_test

import (
	"bufio"
	"cmp"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/testkit/sim"
	"github.com/tasktier/tasktier/task"
)

var (
	swfPath    = flag.String("swf", "", "a trace in the Standard Workload Format")
	swfJobs    = flag.Int("swf-jobs", 2000, "how many of its jobs to replay")
	swfSpeedup = flag.Int("swf-speedup", 50, "how many seconds of the trace pass in a simulated one; the product's own delays then count so many times over")
)

// parallelJob is one line of a trace. Its start is filled in by a scheduler.
type parallelJob struct {
	submit, length, start time.Duration
	ranks                 int
}

// readSWF reads up to limit jobs. It passes over those that never ran, which the format gives -1.
func readSWF(r io.Reader, limit, cores int) (jobs []parallelJob, err error) {
	lines := bufio.NewScanner(r)
	for number := 1; len(jobs) < limit && lines.Scan(); number++ {
		text, _, _ := strings.Cut(lines.Text(), ";")
		fields := strings.Fields(text)
		if len(fields) == 0 {
			continue
		}
		if len(fields) < 5 {
			return nil, fmt.Errorf("line %d has %d columns, and a job has at least 5", number, len(fields))
		}
		submit, submitErr := strconv.ParseFloat(fields[1], 64)
		length, lengthErr := strconv.ParseFloat(fields[3], 64)
		ranks, ranksErr := strconv.Atoi(fields[4])
		switch err := cmp.Or(submitErr, lengthErr, ranksErr); {
		case err != nil:
			return nil, fmt.Errorf("line %d: %w", number, err)
		case ranks > cores:
			return nil, fmt.Errorf("line %d needs %d processors, and the fleet has %d", number, ranks, cores)
		case length > 0 && ranks > 0:
			jobs = append(jobs, parallelJob{submit: time.Duration(submit * 1e9), length: time.Duration(length * 1e9), ranks: ranks})
		}
	}
	if len(jobs) == 0 {
		return nil, cmp.Or(lines.Err(), io.ErrUnexpectedEOF)
	}
	slices.SortStableFunc(jobs, func(a, b parallelJob) int { return cmp.Compare(a.submit, b.submit) })
	return jobs, lines.Err()
}

// flat schedules jobs on one pool of cores, knowing every run time: first come, first served, and with
// backfill also whatever does not delay the first that waits, which is EASY.
func flat(jobs []parallelJob, cores int, backfill bool) []parallelJob {
	jobs = slices.Clone(jobs)
	var waiting, running []*parallelJob
	end := func(j *parallelJob) time.Duration { return j.start + j.length }
	for next, free := 0, cores; next < len(jobs) || len(waiting) > 0; {
		now := time.Duration(1<<63 - 1)
		if len(running) > 0 {
			now = end(running[0])
		}
		if next < len(jobs) {
			now = min(now, jobs[next].submit)
		}
		for ; len(running) > 0 && end(running[0]) <= now; running = running[1:] {
			free += running[0].ranks
		}
		for ; next < len(jobs) && jobs[next].submit <= now; next++ {
			waiting = append(waiting, &jobs[next])
		}
		start := func(j *parallelJob) {
			j.start, free = now, free-j.ranks
			running = append(running, j)
			slices.SortStableFunc(running, func(a, b *parallelJob) int { return cmp.Compare(end(a), end(b)) })
		}
		for ; len(waiting) > 0 && waiting[0].ranks <= free; waiting = waiting[1:] {
			start(waiting[0])
		}
		if !backfill || len(waiting) == 0 {
			continue
		}
		shadow, extra := now, free-waiting[0].ranks
		for _, j := range running {
			if extra < 0 || end(j) == shadow {
				shadow, extra = end(j), extra+j.ranks
			}
		}
		waiting = slices.DeleteFunc(waiting, func(j *parallelJob) bool {
			outlasts := now+j.length > shadow
			if j.ranks > free || (outlasts && j.ranks > extra) {
				return false
			}
			if start(j); outlasts {
				extra -= j.ranks
			}
			return true
		})
	}
	return jobs
}

// replay runs the jobs as gangs, each with its run time as its timeout, on zones of one-core nodes.
func replay(tb testing.TB, jobs []parallelJob, zones, nodes, speedup int) []parallelJob {
	w, scale := sim.New(1), time.Duration(speedup)
	w.Large, w.History.Max = true, 1000
	top := w.Branch(sim.Master{Name: "prod", Level: "cluster"})
	for z := range zones {
		zone := w.Branch(sim.Master{Name: fmt.Sprint("az", z), Parent: top, Level: "az"})
		for n := range nodes {
			w.Node(sim.Master{Name: fmt.Sprintf("n%d-%02d", z, n), Parent: zone, Capacity: sim.Cores(1)})
		}
	}
	front := w.Coordinator("one", nil, top)
	w.Run(5 * time.Second)
	watcher := &replayed{jobs: slices.Clone(jobs), zero: w.Now - jobs[0].submit/scale, scale: scale}
	w.Watchers = append(w.Watchers, watcher)
	serial := time.Duration(0)
	for i, j := range jobs {
		watcher.left, serial = watcher.left+j.ranks, serial+j.length/scale+time.Second
		spec := task.Spec{Command: sim.Command(j.length / scale), Timeout: task.Duration(j.length / scale)}
		job := &task.Job{ID: fmt.Sprint("j", i), Stages: []task.Stage{{Name: "s", Task: spec, Count: &j.ranks, Gang: &task.Gang{}}}}
		w.After(watcher.zero+j.submit/scale-w.Now, func() { front.SubmitJob(job) })
	}
	if !w.RunUntil(time.Second, jobs[len(jobs)-1].submit/scale+serial, func() bool { return watcher.left == 0 }) || len(w.Violations()) > 0 {
		tb.Fatalf("%d ranks never succeeded; %v", watcher.left, w.Violations())
	}
	return watcher.jobs
}

// replayed notes when each job's last rank starts, in the trace's time.
type replayed struct {
	jobs        []parallelJob
	zero, scale time.Duration
	left        int
}

func (r *replayed) Started(p *sim.Process) {
	id, _, _ := strings.Cut(p.Task(), ".")
	i, _ := strconv.Atoi(id[1:])
	r.jobs[i].start = (p.Began - r.zero) * r.scale
}

func (r *replayed) Ended(p *sim.Process) {
	if p.Run.State == task.Success {
		r.left--
	}
}

// score returns the share of the cores that was used, from the first submission to the last end, and the mean wait.
func score(jobs []parallelJob, cores int) (use, wait float64) {
	var last time.Duration
	for _, j := range jobs {
		last, use, wait = max(last, j.start+j.length), use+j.length.Seconds()*float64(j.ranks), wait+(j.start-j.submit).Seconds()
	}
	return use / float64(cores) / (last - jobs[0].submit).Seconds(), wait / float64(len(jobs))
}

// BenchmarkGangs replays a trace on 4 zones of 64 nodes, beside two flat schedulers.
func BenchmarkGangs(b *testing.B) {
	const zones, nodes = 4, 64
	file, err := os.Open(*swfPath)
	if err != nil {
		b.Skipf("name a trace with -swf FILE: %v", err)
	}
	defer file.Close()
	jobs, err := readSWF(file, *swfJobs, zones*nodes)
	if err != nil {
		b.Fatalf("%s: %v", *swfPath, err)
	}
	for b.Loop() {
		plainUse, plainWait := score(flat(jobs, zones*nodes, false), zones*nodes)
		easyUse, easyWait := score(flat(jobs, zones*nodes, true), zones*nodes)
		use, wait := score(replay(b, jobs, zones, nodes, max(*swfSpeedup, 1)), zones*nodes)
		b.Logf("%d jobs; use and mean wait: first come %.1f%% %.0f s, EASY %.1f%% %.0f s, Tasktier %.1f%% %.0f s",
			len(jobs), 100*plainUse, plainWait, 100*easyUse, easyWait, 100*use, wait)
		b.ReportMetric(use/easyUse, "use/EASY")
		b.ReportMetric(wait/easyWait, "wait/EASY")
	}
}

func TestGangsStartWhenEASYWouldStartThem(t *testing.T) {
	// Job 2 waits for job 1. Job 3 ends in time, job 4 would not, and job 5 takes a core that job 2 does not need.
	jobs, err := readSWF(strings.NewReader(`; a comment
		1 0 -1 1000 5
		2 10 -1 500 7
		3 20 -1 300 3
		4 30 -1 2000 2
		5 40 -1 2000 1
		6 50 -1 -1 1`), 100, 8)
	if err != nil {
		t.Fatal(err)
	}
	easy, ours := flat(jobs, 8, true), replay(t, jobs, 2, 4, 10)
	for i, want := range []time.Duration{0, 1000, 20, 1500, 320} {
		if want *= time.Second; easy[i].start != want || (ours[i].start-want).Abs() > 10*time.Second {
			t.Errorf("job %d starts at %v under EASY and at %v here; want %v", i+1, easy[i].start, ours[i].start, want)
		}
	}
}
