// Package notify owns the statuses that are yet to be POSTed to tasks' notify URLs. They are stored,
// and sent until they are taken, in order for each task. Each owner has its own bounds and its own
// share of the senders, and within those so has each host. It does no I/O.
package notify

import (
	"cmp"
	"fmt"
	"time"

	"github.com/tasktier/tasktier/internal/core/budget"
	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/internal/core/minheap"
	"github.com/tasktier/tasktier/internal/core/partitions"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

const (
	prefix      = "notify/"
	specPrefix  = "notify-spec/"
	maxJobBytes = 1 << 20
)

// debt is what one task's URL has yet to be told.
type debt struct {
	Statuses []task.Status `json:"statuses"`
	Since    time.Time     `json:"since"`
	// SpecKey names the spec that has the target. With Partition it makes the spec of each status.
	// The first format has a Target instead, and a whole spec in each status.
	SpecKey   string          `json:"spec,omitempty"`
	Partition *task.Partition `json:"partition,omitempty"`
	Target    task.Notify     `json:"target,omitzero"`
	// Job, if set, is sent to the Target in place of the one status, which only says whose it is.
	Job *task.JobStatus `json:"job,omitempty"`

	key   string
	spec  *task.Spec
	line  *line
	bytes int
	delay time.Duration
	// due is when it is next sent, and turn breaks ties.
	due  time.Time
	turn uint64
}

func (d *debt) target() task.Notify {
	if d.spec != nil {
		return *d.spec.Notify
	}
	return d.Target
}

// Outbox is one core's.
type Outbox struct {
	j      *journal.Journal
	specs  *journal.Shared[task.Spec]
	debts  map[string]*debt
	owners map[string]*owner

	// resting has the debts that are not due, and ready the owners of those that are, in turn.
	resting minheap.Heap[*debt]
	ready   []*owner
	// inFlight is by the key of the effect. Sending counts the senders that are taken.
	inFlight map[string]*debt
	sending  int
	turns    uint64
}

// Open loads what is still owed.
func Open(j *journal.Journal, boot tier.Boot) (*Outbox, error) {
	o := &Outbox{j: j, debts: map[string]*debt{}, owners: map[string]*owner{}, inFlight: map[string]*debt{}}
	var err, lost error
	if o.specs, err = journal.OpenShared[task.Spec](j, boot, specPrefix); err != nil {
		return nil, err
	}
	err = journal.Each(boot, prefix, func(key string, d *debt) {
		if d.spec = o.specs.Restore(d.SpecKey); d.spec == nil && d.SpecKey != "" {
			lost = fmt.Errorf("the stored notice %s has lost its spec", key)
			return
		}
		o.enter(key, d, d.Statuses[0].Owner)
		d.weigh()
	})
	return o, cmp.Or(err, lost)
}

// Empty reports whether nothing is owed.
func (o *Outbox) Empty() bool { return len(o.debts) == 0 }

// Started owes a notice that the task runs. The status may be final, if it ended as soon as that.
func (o *Outbox) Started(spec *task.Spec, partition *task.Partition, status task.Status) {
	if status.State.Final() {
		status.Run = task.Run{
			State: task.Running, Path: status.Path, Node: status.Node, PID: status.PID, StartedAt: status.StartedAt,
		}
		status.Version--
		status.Attempts = nil
	}
	o.Post(spec, partition, status)
}

// Post owes a notice of the status as it is. Spec is as it was submitted, and is stored once for all
// the tasks that have it at one address. The partition may be nil.
func (o *Outbox) Post(spec *task.Spec, partition *task.Partition, status task.Status) {
	// The time tells apart tasks that had one id, one after the other.
	key := fmt.Sprintf("%s/%d", status.ID, status.SubmittedAt.UnixNano())
	d := o.debts[key]
	if d == nil {
		d = o.newDebt(spec, partition)
		o.enter(key, d, status.Owner)
	}
	// The first may be in flight. Of later starts only the newest is kept.
	if len(d.Statuses) > 1 && !status.State.Final() {
		d.Statuses = d.Statuses[:1]
	}
	if d.spec != nil {
		status.Spec = nil
	}
	d.Statuses = append(d.Statuses, status)
	d.weigh()
	o.j.Put(prefix+key, d)
}

// PostJob owes a notice of a job's end. A very large status goes without its stages.
func (o *Outbox) PostJob(target task.Notify, job task.JobStatus) {
	if budget.Size(&job) > maxJobBytes {
		job.Stages = []task.StageStatus{}
	}
	d := &debt{Since: o.j.Now, Target: target, Job: &job, Statuses: []task.Status{{ID: job.ID, Owner: job.Owner, Run: task.Run{State: job.State}}}}
	o.enter(fmt.Sprintf("%s/%d/job", job.ID, job.SubmittedAt.UnixNano()), d, job.Owner)
	d.weigh()
	o.j.Put(prefix+d.key, d)
}

func (o *Outbox) newDebt(spec *task.Spec, p *task.Partition) *debt {
	d := &debt{Since: o.j.Now}
	if !o.j.MayWrite(journal.CapableFormat) {
		d.Target = *spec.Notify
		return d
	}
	d.spec, d.SpecKey = spec, o.specs.Hold(spec)
	if p != nil {
		d.Partition = &task.Partition{Node: p.Node, Key: p.Key, Env: p.Env, Args: p.Args, Labels: p.Labels}
	}
	return d
}

func (o *Outbox) enter(key string, d *debt, user string) {
	d.key, o.debts[key] = key, d
	o.join(d, user)
	o.rest(d)
}

func (o *Outbox) forget(d *debt) {
	delete(o.debts, d.key)
	o.leave(d)
	o.specs.Release(d.SpecKey)
	o.j.Delete(prefix + d.key)
}

// weigh brings up to date what the debt counts for.
func (d *debt) weigh() {
	size := budget.Size(d)
	d.line.add(0, size-d.bytes)
	d.bytes = size
}

// first returns the status that is to be sent next.
func (d *debt) first() task.Status {
	status := d.Statuses[0]
	if d.spec != nil {
		status.Spec = partitions.Show(d.spec, status.ID, d.Partition)
	}
	return status
}
