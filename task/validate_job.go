package task

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

const (
	// maxPartName keeps JOB.STAGE.INDEX within the length of an id.
	maxPartName      = 59
	maxReplicas      = 10_000
	maxJobLabelBytes = 4 << 10
)

// checkPartName checks a name that becomes one part of a task's id.
func checkPartName(field, name string) error {
	switch {
	case strings.Contains(name, "."):
		return invalid(field, "%.140q must have no dot", name)
	case len(name) > maxPartName:
		return invalid(field, "must have at most %d characters, because it is part of each task's id", maxPartName)
	}
	return CheckName(field, name)
}

// Validate returns a *FieldError for the first thing wrong with the job, its graph included.
func (j *Job) Validate() error {
	switch {
	case len(j.Stages) == 0 && !j.Open:
		return invalid("stages", "is empty; only an open job may start with no stage")
	case len(j.Stages) > MaxJobStages:
		return invalid("stages", "has %d stages; the limit is %d", len(j.Stages), MaxJobStages)
	case j.CloseAfter < 0:
		return invalid("close_after", "is negative")
	}
	if j.ID != "" {
		if err := checkPartName("id", j.ID); err != nil {
			return err
		}
	}
	if err := cmp.Or(checkAfter(j.ID, j.After), checkLabels("labels", j.Labels), j.Notify.validate()); err != nil {
		return err
	}
	if encoded, _ := json.Marshal(Job{Labels: j.Labels}); len(encoded) > maxJobLabelBytes {
		return invalid("labels", "are %d bytes; every stage gets a copy, so the limit is 4KiB", len(encoded))
	}
	if err := checkEncodedSize("notify", &Spec{Notify: j.Notify}); err != nil {
		return err
	}
	total := 0
	for i := range j.Stages {
		stage := &j.Stages[i]
		if err := stage.Validate(); err != nil {
			return Within(fmt.Sprintf("stages[%d]", i), err)
		}
		if total += stage.Size(); total > MaxJobTasks {
			return invalid("stages", "make more than %d tasks, which is the limit of a job", MaxJobTasks)
		}
	}
	return CheckGraph(j.Stages)
}

// Size is how many tasks the stage has, apart from those that it packs from inputs.
func (s *Stage) Size() int {
	switch {
	case s.Count != nil:
		return *s.Count
	case s.Partitions != nil || s.Packs():
		return len(s.Partitions)
	}
	return 1
}

// Validate returns a *FieldError for the first thing wrong with the stage by itself.
func (s *Stage) Validate() error {
	if err := cmp.Or(checkPartName("name", s.Name), checkTemplate(&s.Task), s.checkOptions(), s.checkFollowing(), s.checkGang()); err != nil {
		return err
	}
	for i := range s.Partitions {
		if err := s.Partitions[i].Validate(); err != nil {
			return Within(fmt.Sprintf("partitions[%d]", i), err)
		}
	}
	return (&Inputs{Inputs: s.Inputs}).Validate()
}

func checkTemplate(s *Spec) error {
	if s.ID != "" {
		return invalid("task.id", "must be left out: the coordinator names these tasks")
	}
	if s.Stdin {
		return invalid("task.stdin", "is only for a single task")
	}
	if len(s.After) > 0 {
		return invalid("task.after", "is only for a task or a job that is submitted by itself")
	}
	return Within("task", s.Validate())
}

func (s *Stage) checkOptions() error {
	switch {
	case s.Count != nil && (s.Partitions != nil || s.Packs()):
		return invalid("count", "cannot be given with partitions or inputs")
	case s.Partitions != nil && s.Packs():
		return invalid("partitions", "cannot be given with inputs")
	case s.Partitions != nil && len(s.Partitions) == 0:
		return invalid("partitions", "is empty; for a stage with no task, give a count of 0")
	case s.Count != nil && (*s.Count < 0 || *s.Count > MaxJobTasks):
		return invalid("count", "must be from 0 to %d", MaxJobTasks)
	case s.TargetBytes < 0:
		return invalid("target_bytes", "is negative")
	case s.MaxInputs < 0:
		return invalid("max_inputs", "is negative")
	case s.MinInputs < 0 || (s.MaxInputs > 0 && s.MinInputs > s.MaxInputs):
		return invalid("min_inputs", "must be from 0 to max_inputs")
	case s.MaxParallel < 0:
		return invalid("max_parallel", "is negative")
	case s.OnFailure != "" && s.OnFailure != Continue && s.OnFailure != Stop:
		return invalid("on_failure", "%q is neither continue nor stop", s.OnFailure)
	case s.Speculate && (s.Task.IsFenced() || !s.Task.MayRerun()):
		return invalid("speculate", "runs a task twice, so it needs rerun, and cannot be fenced or hold locks")
	case s.Receive && len(s.After)+len(s.AfterEach) == 0:
		return invalid("receive", "needs after or after_each, to name the stages whose outputs it receives")
	case s.Receive && s.Eager:
		return invalid("receive", "cannot be given with eager: the outputs would not be there yet")
	case s.Eager && !s.Task.MayRerun():
		return invalid("eager", "tasks are the first to be preempted, so they need rerun")
	}
	return nil
}

// Validate returns a *FieldError for the first thing wrong with the partition.
func (p *Partition) Validate() error {
	for i, name := range p.Inputs {
		if checkInputName("", name) != nil {
			return checkInputName(fmt.Sprintf("inputs[%d]", i), name)
		}
	}
	return cmp.Or(checkText("node", p.Node), checkText("key", p.Key), checkLabels("labels", p.Labels), checkEnv(p.Env), checkArgs("args", p.Args),
		checkEncodedSize("args", &Partition{Env: p.Env, Args: p.Args, Node: p.Node, Key: p.Key, Labels: p.Labels}))
}

func checkInputName(field, name string) error {
	if name == "" || strings.ContainsAny(name, "\r\n") {
		return invalid(field, "must be one line, and not empty")
	}
	return checkText(field, name)
}

// Validate returns a *FieldError for the first input that is wrong.
func (in *Inputs) Validate() error {
	for i, input := range in.Inputs {
		err := cmp.Or(checkInputName("name", input.Name), checkText("key", input.Key))
		if input.Bytes < 0 || input.Bytes > maxMemory {
			err = invalid("bytes", "must be from 0 to 1PiB")
		}
		if err != nil {
			return Within(fmt.Sprintf("inputs[%d]", i), err)
		}
	}
	return nil
}

// CheckGraph returns a *FieldError that names a repeated stage, an unknown one, a cycle, or an
// AfterEach of another count.
func CheckGraph(stages []Stage) error {
	index := make(map[string]int, len(stages))
	for i := range stages {
		if _, repeated := index[stages[i].Name]; repeated {
			return invalid(fmt.Sprintf("stages[%d].name", i), "%q is used twice", stages[i].Name)
		}
		index[stages[i].Name] = i
	}
	entered, left := make([]bool, len(stages)), make([]bool, len(stages))
	var trail []string
	var visit func(i int) error
	visit = func(i int) error {
		entered[i], trail = true, append(trail, stages[i].Name)
		for field, name := range stages[i].follows {
			next, known := index[name]
			switch {
			case !known:
				return invalid(fmt.Sprintf("stages[%d].%s", i, field), "%q follows %q, and there is no such stage", stages[i].Name, name)
			case !entered[next]:
				if err := visit(next); err != nil {
					return err
				}
			case !left[next]:
				cycle := strings.Join(trail[slices.Index(trail, name):], " after ")
				return invalid(fmt.Sprintf("stages[%d].%s", i, field), "makes a cycle: %s after %s", cycle, name)
			}
		}
		left[i], trail = true, trail[:len(trail)-1]
		return nil
	}
	for i := range stages {
		if !entered[i] {
			if err := visit(i); err != nil {
				return err
			}
		}
	}
	return checkPairs(stages, index)
}

// Validate returns a *FieldError for the first thing wrong with the service.
func (s *Service) Validate() error {
	if err := cmp.Or(checkPartName("name", s.Name), checkTemplate(&s.Task)); err != nil {
		return err
	}
	switch h := s.Health; {
	case s.Replicas != nil && (*s.Replicas < 0 || *s.Replicas > maxReplicas):
		return invalid("replicas", "must be from 0 to %d", maxReplicas)
	case h == nil:
		return nil
	case !slices.Contains(s.Task.Ports, h.Port):
		return invalid("health.port", "%q is not one of task.ports", h.Port)
	case h.Path != "" && (h.Path[0] != '/' || strings.ContainsFunc(h.Path, func(r rune) bool { return r <= ' ' })):
		return invalid("health.path", "must start with / and hold no space or control character")
	case h.Grace < 0 || h.Interval < 0:
		return invalid("health", "has a negative duration")
	}
	return nil
}
