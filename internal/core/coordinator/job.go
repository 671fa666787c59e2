package coordinator

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/core/reject"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

const (
	jobPrefix         = "job/"
	defaultCloseAfter = time.Hour
	// leastCloseAfter keeps a busy job from being looked at without pause.
	leastCloseAfter = 100 * time.Millisecond
)

// job is a graph of stages.
type job struct {
	ID          string        `json:"id"`
	Serial      uint64        `json:"serial"`
	Owner       string        `json:"owner"`
	SubmittedAt time.Time     `json:"submitted_at"`
	Named       bool          `json:"named,omitempty"`
	Digest      string        `json:"digest,omitempty"`
	RetryOf     string        `json:"retry_of,omitempty"`
	Open        bool          `json:"open,omitempty"`
	CloseAfter  task.Duration `json:"close_after,omitempty"`
	// Note says why the job was closed or stopped. Cancelled is whether a user ended it.
	Note      string    `json:"note,omitempty"`
	Cancelled bool      `json:"cancelled,omitempty"`
	Outcome   *task.Run `json:"outcome,omitempty"`

	stages []*stage
	byName map[string]*stage
	// concluded is how many of the first stages are known to have ended, once the job is closed.
	concluded int
	// early has the stages that were released ahead of what they follow.
	early []*stage
	// queued counts its places in the queue, but for those that only hope for spare room.
	queued int
	// offered counts the offers made from those places that have yet to start or be refused.
	offered int
	// active is when it was last changed, or one of its tasks ended.
	active time.Time
}

// wantsRoom reports whether the job's early tasks must hold back. Offered beside a task that they
// wait for, they could take its room on the way down, be preempted for it, and do so again for ever.
func (jb *job) wantsRoom() bool { return jb.queued+jb.offered > 0 }

// digest tells whether something is submitted again as it was.
func digest[T task.Job | task.Stage](value *T) string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(value) // Neither the types nor the hash can fail.
	return hex.EncodeToString(hash.Sum(nil))
}

// SubmitJob takes a job, and reports whether it is new.
func (c *Core) SubmitJob(caller tier.Caller, spec *task.Job) (id string, created bool, err error) {
	jb := &job{ID: spec.ID, Owner: caller.Name, Named: spec.ID != "", Digest: digest(spec), Open: spec.Open, CloseAfter: spec.CloseAfter}
	if known := c.jobs[spec.ID]; known != nil {
		if known.Digest != jb.Digest || !reject.Repeats(caller, known.Owner) {
			return "", false, reject.Taken("job", spec.ID)
		}
		return spec.ID, false, nil
	}
	if err := c.checkNameFree(spec.ID); err != nil {
		return "", false, err
	}
	stages := make([]*stage, len(spec.Stages))
	for i := range spec.Stages {
		if stages[i], err = c.newStage(caller, &spec.Stages[i]); err != nil {
			return "", false, task.Within(fmt.Sprintf("stages[%d]", i), err)
		}
	}
	c.createJob(jb)
	for i, s := range stages {
		c.addStage(jb, s, spec.Stages[i].Inputs)
	}
	c.rewire(jb)
	return jb.ID, true, nil
}

func (c *Core) createJob(jb *job) {
	jb.ID = cmp.Or(jb.ID, c.freshID())
	jb.Serial, jb.SubmittedAt = c.j.Serial(), c.j.Now
	c.enterJob(jb)
	c.saveJob(jb)
}

func (c *Core) enterJob(jb *job) {
	jb.byName, jb.active, c.jobs[jb.ID] = map[string]*stage{}, c.j.Now, jb
	c.jobListing.Add(jb.Serial, jb)
	if jb.Open {
		c.watchOpenJob(jb)
	}
}

func (c *Core) saveJob(jb *job) {
	c.j.Put(jobPrefix+jb.ID, jb)
	c.j.JobChanged(jb.ID)
}

// rewire links the stages to those that they follow, after any has come or gone.
func (c *Core) rewire(jb *job) {
	for _, s := range jb.stages {
		s.after, s.followers = nil, nil
	}
	for _, s := range jb.stages {
		for _, name := range s.Spec.After {
			if before := jb.byName[name]; len(before.followers) == 0 || before.followers[len(before.followers)-1] != s {
				s.after, before.followers = append(s.after, before), append(before.followers, s)
			}
		}
		c.unsettle(s)
	}
	jb.active = c.j.Now
	c.concludeJob(jb)
}

// watchOpenJob closes a job whose driver has gone.
func (c *Core) watchOpenJob(jb *job) {
	after := max(cmp.Or(time.Duration(jb.CloseAfter), defaultCloseAfter), leastCloseAfter)
	c.timers.at(jb.active.Add(after), func() {
		if slices.ContainsFunc(jb.stages, func(s *stage) bool { return s.active > 0 || s.fed() }) {
			jb.active = c.j.Now
		}
		switch {
		case !jb.Open:
		case c.j.Now.Sub(jb.active) < after:
			c.watchOpenJob(jb)
		default:
			jb.Note = fmt.Sprintf("was closed after %v with no change and no work", task.Duration(after))
			c.close(jb)
		}
	})
}

func (c *Core) close(jb *job) {
	jb.Open = false
	c.saveJob(jb)
	for _, s := range jb.stages {
		c.seal(s)
	}
	c.concludeJob(jb)
}

// stopJob closes a job, and ends every task that has not.
func (c *Core) stopJob(jb *job, message string) {
	jb.Note = message
	c.close(jb)
	for _, s := range jb.stages {
		c.halt(s, task.ReasonTerminated, message)
	}
}

// concludeJob gives a closed job its final state, once every stage has one.
func (c *Core) concludeJob(jb *job) {
	if jb.Open || jb.Outcome != nil {
		return
	}
	for ; jb.concluded < len(jb.stages); jb.concluded++ {
		if jb.stages[jb.concluded].Outcome == nil {
			return
		}
	}
	jb.Outcome = &task.Run{State: task.Success, Message: jb.Note, FinishedAt: c.j.Now}
	for _, s := range jb.stages {
		// The first stage that failed by itself is the cause.
		if s.Outcome.State == task.Fail && (jb.Outcome.State == task.Success || (s.failed > 0 && len(s.failures) > 0 && !jb.hasOwnCause())) {
			jb.Outcome.State, jb.Outcome.Reason = task.Fail, s.Outcome.Reason
			jb.Outcome.Message = fmt.Sprintf("stage %s: %s", s.Spec.Name, s.Outcome.Message)
		}
	}
	if jb.Cancelled {
		jb.Outcome.State, jb.Outcome.Reason, jb.Outcome.Message = task.Fail, task.ReasonTerminated, jb.Note
	}
	c.saveJob(jb)
	c.finishedJobs.Add(jb, c.j.Now, jb.Named)
}

func (jb *job) hasOwnCause() bool {
	return jb.Outcome.Reason != task.ReasonDependencyFailed && jb.Outcome.Reason != task.ReasonTerminated
}

func (c *Core) forgetJob(jb *job) {
	for _, s := range jb.stages {
		c.forgetStage(s)
	}
	delete(c.jobs, jb.ID)
	c.jobListing.Remove(jb.Serial)
	c.j.Delete(jobPrefix + jb.ID)
}

func (c *Core) ownJob(caller tier.Caller, id string) (*job, error) {
	jb := c.jobs[id]
	if jb == nil {
		return nil, reject.Unknown("job", id)
	}
	return jb, reject.UnlessOwner(caller, jb.Owner, "job", id)
}

// CancelJob ends every task of a job that has not ended.
func (c *Core) CancelJob(caller tier.Caller, id string) error {
	jb, err := c.ownJob(caller, id)
	if err == nil && jb.Outcome == nil && !jb.Cancelled {
		jb.Cancelled = true
		c.stopJob(jb, "terminated by "+caller.Name)
	}
	return err
}

// Job returns one job.
func (c *Core) Job(id string) (task.JobStatus, error) {
	jb := c.jobs[id]
	if jb == nil {
		return task.JobStatus{}, reject.Unknown("job", id)
	}
	return c.jobStatus(jb), nil
}

// Jobs returns a page of jobs, oldest first, and the next page's cursor.
func (c *Core) Jobs(f task.Filter) ([]task.JobStatus, string, error) {
	jobs := []task.JobStatus{}
	next, err := c.jobListing.Page(f, func(jb *job) bool {
		matches := (f.Owner == "" || f.Owner == jb.Owner) && (f.State == "" || f.State == jb.state())
		if matches {
			jobs = append(jobs, c.jobStatus(jb))
		}
		return matches
	})
	return jobs, next, err
}

func (jb *job) state() task.State {
	switch {
	case jb.Outcome != nil:
		return jb.Outcome.State
	case slices.ContainsFunc(jb.stages, (*stage).begun):
		return task.Running
	}
	return task.Pending
}

func (c *Core) jobStatus(jb *job) task.JobStatus {
	status := task.JobStatus{
		ID: jb.ID, State: jb.state(), Message: jb.Note, Open: jb.Open, Owner: jb.Owner, RetryOf: jb.RetryOf,
		SubmittedAt: jb.SubmittedAt, Stages: []task.StageStatus{},
	}
	for _, s := range jb.stages {
		stage := c.stageStatus(s)
		sum, n := &status.Counts, stage.Counts
		*sum = task.Counts{
			Pending: sum.Pending + n.Pending, Running: sum.Running + n.Running,
			Success: sum.Success + n.Success, Fail: sum.Fail + n.Fail, Skipped: sum.Skipped + n.Skipped,
		}
		if status.State == task.Pending && (status.Reason == "" || status.Reason == task.ReasonDependency) && stage.State == task.Pending {
			status.Reason, status.Message = stage.Reason, stage.Message
		}
		status.Stages = append(status.Stages, stage)
	}
	if o := jb.Outcome; o != nil {
		status.Reason, status.Message, status.FinishedAt = o.Reason, o.Message, o.FinishedAt
	}
	return status
}
