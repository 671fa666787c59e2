package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/tasktier/tasktier/task"
)

const (
	rateTasks = 20_000
	// belowNode stands beside the levels, for what a node master has started.
	belowNode = "peons and tasks"
)

// throughput is the rates of one contender, and where its CPU time went, in µs a task.
type throughput struct {
	rates samples
	cpu   map[string]samples
}

func (p *throughput) spend(part string, cpu time.Duration, n int) {
	if p.cpu == nil {
		p.cpu = map[string]samples{}
	}
	p.cpu[part] = append(p.cpu[part], float64(cpu.Microseconds())/float64(n))
}

func (p *throughput) profile() string {
	var parts []string
	for _, part := range []string{coordinatorLevel, clusterLevel, zoneLevel, nodeLevel, belowNode, "xargs and tasks"} {
		if spent := p.cpu[part]; len(spent) > 0 && spent.median() > 0 {
			parts = append(parts, part+" "+number(spent.median()))
		}
	}
	return strings.Join(parts, ", ")
}

// cpu returns the CPU time so far, by level.
func (t *tree) cpu() (map[string]time.Duration, error) {
	spent := map[string]time.Duration{belowNode: cpuBelow(t.first(nodeLevel).pid)}
	for _, m := range t.members {
		p, err := readProcess(m.pid)
		if err != nil {
			return nil, err
		}
		spent[m.level] += p.cpu
	}
	return spent, nil
}

// timeTree runs n tasks on a fresh tree.
func (b *bench) timeTree(ctx context.Context, l layout, n int, into *throughput) error {
	return b.withTree(ctx, l, func(ctx context.Context, t *tree) error { return t.timeJob(ctx, array(n, nothing), into) })
}

func (t *tree) timeJob(ctx context.Context, job task.Job, into *throughput) error {
	n := job.Stages[0].Size()
	before, err := t.cpu()
	if err != nil {
		return err
	}
	took, err := t.runJob(ctx, job)
	if err != nil {
		return err
	}
	into.rates.add(float64(n) / took.Seconds())
	after, err := t.cpu()
	for part := range after {
		into.spend(part, after[part]-before[part], n)
	}
	return err
}

func timeXargs(ctx context.Context, n int, into *throughput) error {
	took, cpu, err := xargs(ctx, n, nothing)
	into.rates.add(float64(n) / took.Seconds())
	into.spend("xargs and tasks", cpu, n)
	return err
}

// rival is a peer in the row rate. Each gets as many tasks as it runs in some seconds.
type rival struct {
	peer, label string
	tasks       int
	goal        float64
	// forms names the ways to run them, if there are several. Rates has the samples of each.
	forms []string
	rates []samples
}

var hyperQueueForms = []string{"two files a task", "no output", "streamed output", "streamed output and a journal"}

func (r *rival) measure(ctx context.Context, b *bench) error {
	seconds, err := b.askPeer(ctx, r.peer, "rate", r.tasks)
	if r.rates == nil {
		r.rates = make([]samples, len(seconds))
	}
	for form, took := range seconds {
		r.rates[form].add(float64(r.tasks) / took)
	}
	return err
}

// compare reports the rival's fastest form.
func (r *rival) compare(b *bench, ours samples) {
	best := 0
	for form, name := range r.forms {
		if b.note("%s, with %s: %v tasks/s.", r.label, name, r.rates[form]); r.rates[form].median() > r.rates[best].median() {
			best = form
		}
	}
	label := r.label
	if r.forms != nil {
		label += ", with " + r.forms[best]
	}
	b.add("… against "+label, ours.median()/r.rates[best].median(), "×", atLeast(r.goal), "%v tasks/s, over %s tasks", r.rates[best], count(r.tasks))
	b.bars = append(b.bars, bar{r.label, r.rates[best].median(), false})
}

// rate has the contenders take turns, so that a change in the machine's speed touches them alike.
func (b *bench) rate(ctx context.Context) error {
	n := b.size(rateTasks, slots)
	rivals := []*rival{
		{peer: hyperQueue, label: "HyperQueue", tasks: b.size(5000, slots), goal: 1.75, forms: hyperQueueForms},
		{peer: slurm, label: "Slurm, as job steps", tasks: b.size(160, slots), goal: 20},
		{peer: nomad, label: "Nomad", tasks: b.size(32, 2), goal: 100},
	}
	var ours, floor throughput
	for range b.rounds {
		if err := timeXargs(ctx, n, &floor); err != nil {
			return err
		}
		if err := b.timeTree(ctx, layout{}, n, &ours); err != nil {
			return err
		}
		for _, r := range rivals {
			if b.has(r.peer) {
				if err := r.measure(ctx, b); err != nil {
					return err
				}
			}
		}
	}
	b.floor = floor.rates.median()
	b.add(count(n)+" × `/bin/true`: rate against `xargs`", ours.rates.median()/b.floor, "×", atLeast(0.9), "%v tasks/s against %v", ours.rates, floor.rates)
	b.bars = append(b.bars, bar{"Tasktier, four levels", ours.rates.median(), true}, bar{fmt.Sprint("xargs -P", slots), b.floor, false})
	for _, r := range rivals {
		if b.has(r.peer) {
			r.compare(b, ours.rates)
		}
	}
	b.note("CPU time of a `/bin/true`, in µs: %s; %s.", ours.profile(), floor.profile())
	return nil
}

func (b *bench) control(ctx context.Context) error {
	n := b.size(rateTasks, slots)
	var single, triple, floor throughput
	for range b.rounds {
		if b.floor == 0 {
			if err := timeXargs(ctx, n, &floor); err != nil {
				return err
			}
		}
		if err := b.timeTree(ctx, layout{forkless: true}, n, &single); err != nil {
			return err
		}
		if err := b.timeTree(ctx, layout{forkless: true, replicas: 3}, n, &triple); err != nil {
			return err
		}
	}
	if b.floor == 0 {
		b.floor = floor.rates.median()
	}
	b.add("Control plane alone: rate against `xargs`", single.rates.median()/b.floor, "×", atLeast(4), "%v tasks/s", single.rates)
	b.add("… with three replicas a level", triple.rates.median()/b.floor, "×", goal{}, "%v tasks/s", triple.rates)
	b.note("CPU time of a task that forks nothing, in µs: %s. With three replicas: %s.", single.profile(), triple.profile())
	return nil
}

// busy counts a slot as busy while a task's process lives, and the time from before the job is submitted.
func (b *bench) busy(ctx context.Context) error {
	n := b.size(60, 2) * slots
	var shares samples
	for range b.rounds {
		err := b.withTree(ctx, layout{}, func(ctx context.Context, t *tree) error {
			took, err := t.runArray(ctx, n, []string{"/bin/sleep", "0.1"})
			if err != nil {
				return err
			}
			var ran time.Duration
			err = t.each(ctx, task.Success, func(s task.Status) { ran += s.FinishedAt.Sub(s.StartedAt) })
			shares.add(100 * ran.Seconds() / (slots * took.Seconds()))
			return err
		})
		if err != nil {
			return err
		}
	}
	b.add("Slots busy with 100 ms tasks", shares.median(), "%", atLeast(97), "%v, over %s tasks", shares, count(n))
	return nil
}
