package jobs

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/core/coordinator/depend"
	"github.com/tasktier/tasktier/internal/core/reject"
	"github.com/tasktier/tasktier/internal/core/timer"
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
	ID          string            `json:"id"`
	Serial      uint64            `json:"serial"`
	Owner       string            `json:"owner"`
	Team        string            `json:"team,omitempty"`
	SubmittedAt time.Time         `json:"submitted_at"`
	Named       bool              `json:"named,omitempty"`
	Digest      string            `json:"digest,omitempty"`
	RetryOf     string            `json:"retry_of,omitempty"`
	Open        bool              `json:"open,omitempty"`
	CloseAfter  task.Duration     `json:"close_after,omitempty"`
	Held        bool              `json:"held,omitempty"`
	After       []string          `json:"after,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Notify      *task.Notify      `json:"notify,omitempty"`
	Schedule    string            `json:"schedule,omitempty"`
	// Unmet is whether it has had a gate that has not let it through.
	Unmet bool `json:"unmet,omitempty"`
	// Note says why the job was closed or stopped. Cancelled is whether a user ended it.
	Note      string    `json:"note,omitempty"`
	Cancelled bool      `json:"cancelled,omitempty"`
	Outcome   *task.Run `json:"outcome,omitempty"`

	// retriedAs has the ids of the jobs that are retries of this one, oldest first.
	retriedAs []string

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
	jobGate
	// begun counts the stages that have, as they were last settled.
	begun int
	// active is when it was last changed, or one of its tasks ended.
	active time.Time
	// closer closes it, if it is open and idle.
	closer *timer.Timer
	// gate is set while it waits for other work.
	gate *depend.Gate
	// announced is the state in its last event.
	announced task.State
}

// SubmitJob takes a job, and reports whether it is new.
func (m *Manager) SubmitJob(caller tier.Caller, spec *task.Job) (id string, created bool, err error) {
	return m.SubmitDraft(caller, NewDraft(spec, nil))
}

// SubmitDraft is SubmitJob for a draft.
func (m *Manager) SubmitDraft(caller tier.Caller, draft *Draft) (id string, created bool, err error) {
	spec := draft.job
	if known := m.jobs[spec.ID]; known != nil {
		if known.Digest != draft.digest || !reject.Repeats(caller, known.Owner) {
			return "", false, reject.Taken("job", spec.ID)
		}
		return spec.ID, false, nil
	}
	if err := m.catalog.CheckFree(spec.ID); err != nil {
		return "", false, err
	}
	id, err = m.submit(caller, draft, Origin{})
	return id, err == nil, err
}

// submit takes a job whose id is free.
func (m *Manager) submit(caller tier.Caller, draft *Draft, origin Origin) (string, error) {
	spec := draft.job
	jb := &job{
		ID: spec.ID, Owner: caller.Name, Team: m.scheduler.TeamOf(caller), Named: spec.ID != "" && origin.Schedule == "",
		Digest: draft.digest, Open: spec.Open, CloseAfter: spec.CloseAfter,
		After: spec.After, Labels: spec.Labels, Notify: spec.Notify, Schedule: origin.Schedule,
	}
	needs, err := m.gates.Resolve(spec.After, nil)
	if err := cmp.Or(err, m.storable("labels", len(spec.Labels) > 0), m.admitNotice(jb)); err != nil {
		return "", err
	}
	for _, id := range origin.Behind {
		needs = append(needs, depend.Need{Ref: m.jobs[id].ref()})
	}
	stages := make([]*stage, len(spec.Stages))
	for i := range spec.Stages {
		if stages[i], err = m.newStage(caller, draft.stages[i], spec.Labels); err != nil {
			return "", task.Within(fmt.Sprintf("stages[%d]", i), err)
		}
	}
	m.createJob(jb)
	m.await(jb, m.gates.Hold(jb.ref(), needs, len(origin.Behind) > 0))
	for i, s := range stages {
		m.addStage(jb, s, spec.Stages[i].Inputs)
	}
	m.rewire(jb)
	return jb.ID, nil
}

func (m *Manager) createJob(jb *job) {
	jb.ID = cmp.Or(jb.ID, m.catalog.FreshID())
	jb.Serial, jb.SubmittedAt = m.j.Serial(), m.j.Now
	m.enterJob(jb)
	m.linkRetry(jb)
	m.saveJob(jb)
	m.announce(jb, task.Pending, "")
}

func (m *Manager) enterJob(jb *job) {
	// The first format has no teams.
	jb.Team = m.scheduler.TeamOf(tier.Caller{Name: jb.Owner, Team: jb.Team})
	jb.byName, jb.active, m.jobs[jb.ID] = map[string]*stage{}, m.j.Now, jb
	m.jobListing.Add(jb.Serial, jb)
	m.catalog.Reserve(jb.ID, "job")
	if jb.Open {
		m.watchOpenJob(jb)
	}
}

func (m *Manager) saveJob(jb *job) {
	m.j.Put(jobPrefix+jb.ID, jb)
	m.j.JobChanged(jb.ID)
}

// rewire links the stages to those that they follow, after any has come or gone.
func (m *Manager) rewire(jb *job) {
	for _, s := range jb.stages {
		s.after, s.followers, s.pairedWith, s.pairedFollowers = nil, nil, nil, nil
	}
	for _, s := range jb.stages {
		for _, name := range s.Spec.After {
			if before := jb.byName[name]; len(before.followers) == 0 || before.followers[len(before.followers)-1] != s {
				s.after, before.followers = append(s.after, before), append(before.followers, s)
			}
		}
		for _, name := range slices.Compact(slices.Sorted(slices.Values(s.Spec.AfterEach))) {
			before := jb.byName[name]
			s.pairedWith, before.pairedFollowers = append(s.pairedWith, before), append(before.pairedFollowers, s)
		}
		m.unsettle(s)
	}
	for _, s := range jb.stages {
		m.catchUp(s)
		m.markOver(s)
	}
	jb.active = m.j.Now
	m.concludeJob(jb)
}

// watchOpenJob closes a job whose driver has gone.
func (m *Manager) watchOpenJob(jb *job) {
	after := max(cmp.Or(time.Duration(jb.CloseAfter), defaultCloseAfter), leastCloseAfter)
	jb.closer = m.j.At(jb.active.Add(after), func() {
		if jb.Held || jb.gate != nil || slices.ContainsFunc(jb.stages, func(s *stage) bool { return s.active > 0 || s.fed() || s.noticesOwed != nil }) {
			jb.active = m.j.Now
		}
		if m.j.Now.Sub(jb.active) < after {
			m.watchOpenJob(jb)
		} else {
			jb.Note = fmt.Sprintf("was closed after %v with no change and no work", task.Duration(after))
			m.close(jb)
		}
	})
}

func (m *Manager) close(jb *job) {
	jb.Open = false
	jb.closer.Stop()
	m.saveJob(jb)
	for _, s := range jb.stages {
		m.seal(s)
	}
	m.concludeJob(jb)
}

// stopJob closes a job, and ends every task that has not, but for those of the stages that it spares.
func (m *Manager) stopJob(jb *job, message string, spares func(*stage) bool) {
	m.gates.Close(jb.gate)
	jb.Note, jb.gate = message, nil
	m.close(jb)
	for _, s := range jb.stages {
		if !spares(s) {
			m.halt(s, task.ReasonTerminated, message)
		}
	}
}

// concludeJob gives a closed job its final state, once every stage has one.
func (m *Manager) concludeJob(jb *job) {
	if jb.Open || jb.gate != nil || jb.Outcome != nil {
		return
	}
	for ; jb.concluded < len(jb.stages); jb.concluded++ {
		if jb.stages[jb.concluded].Outcome == nil {
			return
		}
	}
	jb.Outcome = &task.Run{State: task.Success, Message: jb.Note, FinishedAt: m.j.Now}
	for _, s := range jb.stages {
		// The first stage that failed by itself is the cause.
		if s.Outcome.State == task.Fail && (jb.Outcome.State == task.Success || (s.failed > 0 && len(s.failures) > 0 && !jb.hasOwnCause())) {
			jb.Outcome.State, jb.Outcome.Reason = task.Fail, s.Outcome.Reason
			jb.Outcome.Message = fmt.Sprintf("stage %s: %s", s.Spec.Name, s.Outcome.Message)
		}
	}
	if jb.Unmet {
		jb.Outcome.State, jb.Outcome.Reason, jb.Outcome.Message = task.Fail, task.ReasonDependencyFailed, jb.Note
	}
	if jb.Cancelled {
		jb.Outcome.State, jb.Outcome.Reason, jb.Outcome.Message = task.Fail, task.ReasonTerminated, jb.Note
	}
	m.saveJob(jb)
	m.reportEnd(jb)
	m.finishedJobs.Add(jb, m.j.Now, jb.Named)
}

func (jb *job) hasOwnCause() bool {
	return jb.Outcome.Reason != task.ReasonDependencyFailed && jb.Outcome.Reason != task.ReasonTerminated
}

func (m *Manager) forgetJob(jb *job) {
	for _, s := range jb.stages {
		m.forgetStage(s)
	}
	m.unlinkRetry(jb)
	delete(m.jobs, jb.ID)
	m.jobListing.Remove(jb.Serial)
	m.catalog.Release(jb.ID)
	m.scheduler.Book().ForgetJob(jb.ID)
	m.j.Delete(jobPrefix + jb.ID)
}

func (m *Manager) ownJob(caller tier.Caller, id string) (*job, error) {
	jb := m.jobs[id]
	if jb == nil {
		return nil, reject.Unknown("job", id)
	}
	return jb, reject.UnlessOwner(caller, jb.Owner, "job", id)
}

// CancelJob ends every task of a job that has not ended.
func (m *Manager) CancelJob(caller tier.Caller, id string) error {
	_, err := m.ownJob(caller, id)
	if err == nil {
		m.EndJob(id, "terminated by "+caller.Name)
	}
	return err
}
