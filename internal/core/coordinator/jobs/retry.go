package jobs

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/tasktier/tasktier/internal/core/budget"
	"github.com/tasktier/tasktier/internal/core/reject"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// maxRetryBytes keeps a retry, which is one commit, below the most that a store takes. Only a job that was
// built up by many requests can be so large.
const maxRetryBytes = 896 << 20

func (s *stage) storedBytes() int {
	size := budget.Size(&s.plan) + s.results.bytes
	for _, b := range s.partitions.Batches() {
		size += len(b.JSON())
	}
	return size
}

// RetryJob makes a job of what did not succeed in a failed one, or of one failed task of any, with
// the same indices.
func (m *Manager) RetryJob(caller tier.Caller, id string, retry *task.Retry) (string, error) {
	old, err := m.ownJob(caller, id)
	if err != nil {
		return "", err
	}
	// The first release stored no digest of a retry.
	if known := m.jobs[retry.ID]; known != nil && known.RetryOf == id && (known.Digest == "" || known.Digest == digest(retry)) {
		return retry.ID, nil
	}
	stages, only, index, err := m.toRetry(old, retry.Task)
	if err := cmp.Or(err, (&task.Job{ID: retry.ID, Open: true}).Validate(), m.catalog.CheckFree(retry.ID)); err != nil {
		return "", err
	}
	copies, size := make([]*stage, len(stages)), 0
	for i, s := range stages {
		if size += s.storedBytes(); size > maxRetryBytes {
			return "", fmt.Errorf("%w: the job %q holds over %v, which is more than can be copied; submit its stages again", task.ErrConflict, id, task.Size(maxRetryBytes))
		}
		if copies[i], err = m.copyStage(caller, s, retry); err != nil {
			return "", err
		}
	}
	jb := &job{ID: retry.ID, Owner: old.Owner, Team: old.Team, Named: retry.ID != "", RetryOf: id, Digest: digest(retry)}
	if jb.Labels, jb.Notify = old.Labels, old.Notify; old.Unmet {
		jb.After = old.After
	}
	needs, err := m.gates.Resolve(jb.After, nil)
	if err := cmp.Or(err, m.admitNotice(jb)); err != nil {
		return "", err
	}
	m.createJob(jb)
	m.await(jb, m.gates.Hold(jb.ref(), needs, false))
	again := runsAgain()
	for i, s := range stages {
		switch {
		case s == only:
			m.addRetryOfOne(jb, copies[i], index)
		case again(s):
			copies[i].Skipped = 0
			m.addStage(jb, copies[i], nil)
		default:
			m.addRetry(jb, copies[i], s)
		}
	}
	m.rewire(jb)
	return jb.ID, nil
}

// toRetry returns the stages of the new job. For one task they are its own, which is only, and those
// that it follows, which have nothing left to run but still give their results.
func (m *Manager) toRetry(jb *job, taskID string) (stages []*stage, only *stage, index int, err error) {
	if taskID == "" {
		if jb.state() != task.Fail {
			err = fmt.Errorf("%w: the job %q is %s; only a job that has failed can be retried", task.ErrConflict, jb.ID, jb.state())
		}
		return jb.stages, nil, 0, err
	}
	series, index := m.catalog.SeriesOf(taskID)
	only, _ = series.(*stage)
	switch {
	case only == nil || only.job != jb:
		return nil, nil, 0, fmt.Errorf("%w: the job %q has no task %.140q", task.ErrNotFound, jb.ID, taskID)
	case only.Spec.Gang != nil || len(only.Spec.AfterEach) > 0:
		return nil, nil, 0, fmt.Errorf("%w: the task %q cannot run alone, since its stage is a gang or has after_each; retry the whole job", task.ErrConflict, taskID)
	case only.outcomes.succeeded(index) || (!only.outcomes.ended(index) && (only.Rest == nil || !only.IsUnmade(index))):
		return nil, nil, 0, fmt.Errorf("%w: the task %q has not failed; only one that has can be retried", task.ErrConflict, taskID)
	}
	needed := map[*stage]bool{only: true}
	for next := slices.Clone(only.after); len(next) > 0; next = next[1:] {
		if s := next[0]; !s.succeeds() {
			return nil, nil, 0, fmt.Errorf("%w: the task %q follows the stage %s, which has not succeeded; retry the whole job", task.ErrConflict, taskID, s.Spec.Name)
		} else if !needed[s] {
			needed[s], next = true, append(next, s.before()...)
		}
	}
	return slices.DeleteFunc(slices.Clone(jb.stages), func(s *stage) bool { return !needed[s] }), only, index, nil
}

// copyStage returns a stage like an old one, with the retry's changes, and changes nothing.
func (m *Manager) copyStage(caller tier.Caller, old *stage, retry *task.Retry) (*stage, error) {
	t := *old.Template
	t.SubmittedAt, t.Spec = m.j.Now, new(retry.Apply(*t.Spec))
	t.DropWork()
	s := &stage{plan: old.plan}
	for _, b := range old.partitions.Batches() {
		s.partitions.Append(b)
	}
	s.Template = &t
	return s, cmp.Or(reject.UnlessAllowed(caller, t.Priority), t.Spec.Validate(),
		m.scheduler.AdmitNotices(&t), m.scheduler.AdmitInTeam(&t, 1), m.scheduler.Admit(t.Route, 1))
}

func (m *Manager) addRetry(jb *job, s, old *stage) {
	if old.gang != nil && !old.succeeds() {
		// Its ranks cannot run without those that succeeded.
		m.addStage(jb, s, nil)
		return
	}
	s.Skipped = old.Skipped + old.succeeded
	m.addStage(jb, s, nil)
	for _, n := range slices.Sorted(maps.Keys(old.outcomes)) {
		succeeded := old.outcomes[n].Succeeded
		m.putChunk(s, n, &chunk{slices.Clone(succeeded), slices.Clone(succeeded)})
	}
	for _, index := range slices.Sorted(maps.Keys(old.results.lines)) {
		m.putResult(s, index, old.results.lines[index])
	}
	m.inheritOutputs(s, old)
	if old.Enough {
		s.Enough, s.Rest, s.Unneeded = true, old.Rest, old.Unneeded
	}
}

// addRetryOfOne adds a stage in which every task but one is skipped.
func (m *Manager) addRetryOfOne(jb *job, s *stage, index int) {
	s.Skipped = s.Size() - 1
	m.addStage(jb, s, nil)
	for first := 0; first < s.Size(); first += chunkTasks {
		bits := bytes.Repeat([]byte{0xff}, chunkTasks/8)
		drop := func(i int) { bits[i%chunkTasks/8] &^= 1 << (i % 8) }
		for i := s.Size(); i < first+chunkTasks; i++ {
			drop(i)
		}
		if index/chunkTasks == first/chunkTasks {
			drop(index)
		}
		m.putChunk(s, first/chunkTasks, &chunk{bits, slices.Clone(bits)})
	}
}
