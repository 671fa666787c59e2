package usage

import (
	"maps"
	"slices"
	"time"

	"github.com/tasktier/tasktier/task"
)

const jobPrefix = "usage-job/"

// jobTotal is what a job's attempts have held. Only those that have ended are stored.
type jobTotal struct {
	total
	// CPUHeld and CPUUsed are the core-seconds of the attempts that were measured.
	CPUHeld    float64 `json:"cpu_held,omitempty"`
	CPUUsed    float64 `json:"cpu_used,omitempty"`
	MemoryUsed float64 `json:"memory_used,omitempty"`

	// Those that run had held accrued by asOf, and add rate each second. So reading costs the same
	// however many there are.
	running       int64
	rate, accrued seconds
	asOf          time.Time
}

func (b *Book) job(id string) *jobTotal {
	if b.jobs[id] == nil {
		b.jobs[id] = &jobTotal{}
	}
	return b.jobs[id]
}

func (t *jobTotal) accruedBy(now time.Time) seconds {
	if t.running == 0 {
		return seconds{}
	}
	return t.accrued.plus(t.rate, now.Sub(t.asOf).Seconds())
}

// CountRunning adds an attempt that has run since a time or, with an n of -1, takes it away. Job may be empty.
func (b *Book) CountRunning(job string, needs task.Resources, since time.Time, n int) {
	b.running += n
	if b.storePulse(); job == "" {
		return
	}
	t, rate := b.job(job), secondsOf(needs, time.Second)
	t.accrued, t.asOf = t.accruedBy(b.j.Now).plus(rate, float64(n)*b.j.Now.Sub(since).Seconds()), b.j.Now
	t.rate = t.rate.plus(rate, float64(n))
	if t.running += int64(n); t.running == 0 {
		t.rate = seconds{}
	}
}

func (b *Book) postToJob(a *Attempt, sign int64) {
	if a.Job == "" {
		return
	}
	t, whole := b.job(a.Job), a.part(a.Length, true)
	t.total = t.plus(whole, sign)
	if a.CPUTime > 0 || a.PeakMemory > 0 {
		t.CPUHeld, t.CPUUsed = t.CPUHeld+whole.Seconds.CPU, t.CPUUsed+a.CPUTime.Seconds()
	}
	if a.Needs.Memory > 0 {
		t.MemoryUsed = max(t.MemoryUsed, float64(a.PeakMemory)/float64(a.Needs.Memory))
	}
	b.j.PutLater(jobPrefix+a.Job, t)
}

// Job returns a job's totals, or nil if none of its attempts has started.
func (b *Book) Job(id string) *task.JobUsage {
	t := b.jobs[id]
	if t == nil || t.Attempts+t.running == 0 {
		return nil
	}
	shown := &task.JobUsage{Attempts: t.Attempts + t.running, Seconds: t.Seconds.plus(t.accruedBy(b.j.Now), 1).shown()}
	if t.CPUHeld > 0 {
		shown.CPUUsed = new(t.CPUUsed / t.CPUHeld)
	}
	if t.MemoryUsed > 0 {
		shown.MemoryUsed = new(t.MemoryUsed)
	}
	return shown
}

// ForgetJob drops the totals of a job that has left the history. The daily ones stay.
func (b *Book) ForgetJob(id string) {
	if b.jobs[id] != nil {
		delete(b.jobs, id)
		b.j.Delete(jobPrefix + id)
	}
}

// Jobs returns the ids of the jobs that have totals.
func (b *Book) Jobs() []string { return slices.Sorted(maps.Keys(b.jobs)) }
