// Package notify owns the statuses that are yet to be POSTed to tasks' notify URLs. They are stored,
// and sent until they are taken, in order for each task. It does no I/O.
package notify

import (
	"fmt"
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

const (
	prefix = "notify/"
	// maxInFlight bounds the POSTs under way, and maxOwed the tasks that are owed any.
	maxInFlight = 64
	maxOwed     = 100_000
	firstDelay  = 250 * time.Millisecond
	lastDelay   = time.Minute
	giveUpAfter = 24 * time.Hour
)

// debt is what one task's URL has yet to be told.
type debt struct {
	Target   task.Notify   `json:"target"`
	Statuses []task.Status `json:"statuses"`
	Since    time.Time     `json:"since"`

	key   string
	delay time.Duration
	due   time.Time
}

// Outbox is one core's.
type Outbox struct {
	j     *journal.Journal
	debts map[string]*debt
	// waiting is in the order of due.
	waiting  []*debt
	inFlight map[string]bool
}

// Open loads what is still owed.
func Open(j *journal.Journal, boot tier.Boot) (*Outbox, error) {
	o := &Outbox{j: j, debts: map[string]*debt{}, inFlight: map[string]bool{}}
	return o, journal.Each(boot, prefix, func(key string, d *debt) {
		d.key, o.debts[key] = key, d
		o.enqueue(d)
	})
}

// Admit returns an error if the spec wants notices and too many are owed already.
func (o *Outbox) Admit(spec *task.Spec) error {
	if spec.Notify != nil && len(o.debts) >= maxOwed {
		return fmt.Errorf("%w: %d tasks' notify URLs have not taken their notices; mend those, or leave notify out", task.ErrOverloaded, len(o.debts))
	}
	return nil
}

// Empty reports whether nothing is owed.
func (o *Outbox) Empty() bool { return len(o.debts) == 0 }

// Started owes a notice that the task runs. The status may be final, if it ended as soon as that.
func (o *Outbox) Started(target *task.Notify, status task.Status) {
	if status.State.Final() {
		status.Run = task.Run{
			State: task.Running, Path: status.Path, Node: status.Node, PID: status.PID, StartedAt: status.StartedAt,
		}
		status.Version--
		status.Attempts = nil
	}
	o.Post(target, status)
}

// Post owes a notice of the status as it is.
func (o *Outbox) Post(target *task.Notify, status task.Status) {
	// The time tells apart tasks that had one id, one after the other.
	key := fmt.Sprintf("%s/%d", status.ID, status.SubmittedAt.UnixNano())
	d := o.debts[key]
	if d == nil {
		d = &debt{Target: *target, Since: o.j.Now, key: key, due: o.j.Now}
		o.debts[key] = d
		o.enqueue(d)
	}
	// The first may be in flight. Of later starts only the newest is kept.
	if len(d.Statuses) > 1 && !status.State.Final() {
		d.Statuses = d.Statuses[:1]
	}
	d.Statuses = append(d.Statuses, status)
	o.j.Put(prefix+key, d)
}

func (o *Outbox) enqueue(d *debt) {
	i, _ := slices.BinarySearchFunc(o.waiting, d.due, func(other *debt, due time.Time) int {
		if other.due.After(due) {
			return 1
		}
		return -1
	})
	o.waiting = slices.Insert(o.waiting, i, d)
}

// Notified takes the outcome of a tier.Notify.
func (o *Outbox) Notified(key string, delivered bool) {
	if !o.inFlight[key] {
		return
	}
	delete(o.inFlight, key)
	d := o.debts[key]
	switch {
	case delivered:
		d.Statuses, d.delay, d.Since = d.Statuses[1:], 0, o.j.Now
		o.j.PutLater(prefix+key, d)
	case o.j.Now.Sub(d.Since) > giveUpAfter:
		o.j.Warn("the notify URL of task %s has taken nothing for %v; giving up", d.Statuses[0].ID, task.Duration(giveUpAfter))
		d.Statuses = nil
	default:
		d.delay = min(max(2*d.delay, firstDelay), lastDelay)
	}
	if len(d.Statuses) == 0 {
		delete(o.debts, key)
		o.j.Delete(prefix + key)
		return
	}
	d.due = o.j.Now.Add(d.delay)
	o.enqueue(d)
}

// Step sends what is due.
func (o *Outbox) Step() {
	for len(o.waiting) > 0 && len(o.inFlight) < maxInFlight && o.j.Wake.Await(o.waiting[0].due) {
		d := o.waiting[0]
		o.waiting[0], o.waiting = nil, o.waiting[1:]
		o.inFlight[d.key] = true
		o.j.Emit(tier.Notify{Key: d.key, Target: d.Target, Status: d.Statuses[0]})
	}
}
