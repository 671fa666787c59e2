package jobs

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/tasktier/tasktier/internal/core/reject"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

func (m *Manager) ownStage(caller tier.Caller, id, name string) (*stage, error) {
	jb, err := m.ownJob(caller, id)
	if err != nil {
		return nil, err
	}
	if s := jb.byName[name]; s != nil {
		return s, nil
	}
	return nil, fmt.Errorf("%w: the job %q has no stage %.140q", task.ErrNotFound, id, name)
}

func (jb *job) checkOpen() error {
	if !jb.Open {
		return fmt.Errorf(`%w: the job %q is closed; only a job submitted with "open": true can be changed, until it is closed`, task.ErrConflict, jb.ID)
	}
	return nil
}

func (s *stage) checkUnstarted() error {
	if s.Outcome != nil || s.Rest != nil || s.Unmade() < s.Size() {
		return fmt.Errorf("%w: the stage %q has started, so it cannot be changed; add another", task.ErrConflict, s.Spec.Name)
	}
	return nil
}

// checkGrowth returns an error if the job cannot take so many more tasks.
func (jb *job) checkGrowth(field string, more int) error {
	for _, s := range jb.stages {
		more += s.Size() + len(s.bins)
	}
	if more > task.MaxJobTasks {
		return reject.Field(field, "would take the job past %d tasks, which is the limit", task.MaxJobTasks)
	}
	return nil
}

// PutStage adds a stage to an open job, or replaces one that has not started.
func (m *Manager) PutStage(caller tier.Caller, id string, spec *task.Stage) error {
	return m.PutStageDraft(caller, id, NewStageDraft(spec, nil))
}

// PutStageDraft is PutStage for a draft.
func (m *Manager) PutStageDraft(caller tier.Caller, id string, draft *StageDraft) error {
	spec := new(draft.counted())
	jb, err := m.ownJob(caller, id)
	if err != nil {
		return err
	}
	old, freed := jb.byName[spec.Name], 0
	if old != nil && old.Digest == draft.digest {
		return nil
	}
	if err = jb.checkOpen(); err == nil && old != nil {
		err, freed = old.checkUnstarted(), old.Size()
	}
	if err != nil {
		return err
	}
	s, err := m.newStage(caller, draft, jb.Labels)
	if err := cmp.Or(err, jb.checkGrowth("count", spec.Size()+len(spec.Inputs)-freed), jb.checkGraphWith(spec)); err != nil {
		return err
	}
	if old != nil {
		m.removeStage(old)
	}
	m.addStage(jb, s, spec.Inputs)
	m.rewire(jb)
	return nil
}

func (jb *job) checkGraphWith(spec *task.Stage) error {
	graph := []task.Stage{*spec}
	for _, s := range jb.stages {
		if s.Spec.Name != spec.Name {
			graph = append(graph, s.outline())
		}
	}
	if len(graph) > task.MaxJobStages {
		return reject.Field("name", "would take the job past %d stages, which is the limit", task.MaxJobStages)
	}
	if err := task.CheckGraph(graph); err != nil {
		// The others were sound, so the fault is in this one.
		return reject.Field("after", "%s", messageOf(err))
	}
	return nil
}

// outline is the stage as CheckGraph needs it, which is with its size but not its partitions.
func (s *stage) outline() task.Stage {
	spec := s.Spec
	if s.Packs {
		spec.Inputs = []task.Input{}
	} else {
		spec.Count = new(s.Size())
	}
	return spec
}

// DeleteStage takes from an open job a stage that has not started, and that none follows.
func (m *Manager) DeleteStage(caller tier.Caller, id, name string) error {
	s, err := m.ownStage(caller, id, name)
	if err != nil {
		return err
	}
	if err := cmp.Or(s.job.checkOpen(), s.checkUnstarted()); err != nil {
		return err
	}
	if followers := slices.Concat(s.followers, s.pairedFollowers); len(followers) > 0 {
		return fmt.Errorf("%w: the stage %q follows %q; change or delete that first", task.ErrConflict, followers[0].Spec.Name, name)
	}
	m.removeStage(s)
	m.rewire(s.job)
	m.saveJob(s.job)
	return nil
}

// FinishStage ends a stage as a success, because enough has been done, and ends its tasks.
func (m *Manager) FinishStage(caller tier.Caller, id, name string) error {
	s, err := m.ownStage(caller, id, name)
	switch {
	case err != nil || s.Enough || s.succeeds():
		return err
	case s.doomed():
		return fmt.Errorf("%w: the stage %q has failed already", task.ErrConflict, name)
	}
	s.Enough, s.job.active = true, m.j.Now
	m.halt(s, task.ReasonTerminated, "was not needed: its stage was finished early by "+caller.Name)
	return nil
}

// AddInputs gives a stage more inputs, and may seal it.
func (m *Manager) AddInputs(caller tier.Caller, id, name string, in *task.Inputs) error {
	s, err := m.ownStage(caller, id, name)
	if err != nil {
		return err
	}
	if !s.Packs {
		return fmt.Errorf("%w: the stage %q takes no inputs; give it inputs, target_bytes or max_inputs when it is made", task.ErrConflict, name)
	}
	fresh := s.unknown(in.Inputs)
	if s.Sealed && len(fresh) > 0 {
		return fmt.Errorf("%w: the stage %q is sealed, so it takes no more inputs", task.ErrConflict, name)
	}
	if err := cmp.Or(checkDistinct(in.Inputs), s.checkLoose(fresh), s.job.checkGrowth("inputs", len(fresh))); err != nil {
		return err
	}
	s.job.active = m.j.Now
	if m.pack(s, fresh); in.Sealed {
		m.seal(s)
	}
	return nil
}

// CloseJob says that a job will get no more stages or inputs, so that it can end.
func (m *Manager) CloseJob(caller tier.Caller, id string) error {
	jb, err := m.ownJob(caller, id)
	if err == nil && jb.Open {
		m.close(jb)
	}
	return err
}

func messageOf(err error) string {
	if fe, ok := errors.AsType[*task.FieldError](err); ok {
		return fe.Message
	}
	return err.Error()
}
