package task

import (
	"cmp"
	"maps"
	"math"
)

// Update is the body of PATCH /v1/tasks/{id} and /v1/jobs/{id}. It changes what has not started.
// What is nil stays as it is.
type Update struct {
	// Held work does not start until it is released.
	Held     *bool `json:"held,omitempty"`
	Priority *int  `json:"priority,omitempty"`
	// MaxParallel is for each stage of a job. Zero is no limit.
	MaxParallel *int `json:"max_parallel,omitempty"`
}

// Retry is the body of POST /v1/jobs/{id}/retry. What is empty stays as it was.
type Retry struct {
	// ID is that of the new job. Giving one makes the call safe to repeat.
	ID string `json:"id,omitempty"`
	// Task is the id of the one failed task to run again, in place of all that did not succeed.
	Task string `json:"task,omitempty"`
	// CPU, Memory and Timeout replace those of each task that runs again, and Env is added to its own.
	CPU     float64           `json:"cpu,omitempty"`
	Memory  Size              `json:"memory,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	Timeout Duration          `json:"timeout,omitempty"`
}

// Validate returns a *FieldError for the first thing wrong with the update.
func (u *Update) Validate() error {
	if u.MaxParallel != nil && *u.MaxParallel < 0 {
		return invalid("max_parallel", "is negative")
	}
	return (&Spec{Priority: u.Priority}).checkNumbers()
}

// Validate returns a *FieldError for the first thing wrong with the retry.
func (r *Retry) Validate() error {
	if milli := r.CPU * 1000; r.CPU != 0 && !(milli >= 1 && milli <= maxMilliCPU && math.Abs(milli-math.Round(milli)) <= 1e-3) {
		return invalid("cpu", "must be from 0.001 to 1000000 cores, in steps of 0.001")
	}
	if r.Memory < 0 || r.Memory > maxMemory {
		return invalid("memory", "must be from 0 to 1PiB")
	}
	return cmp.Or((&Job{ID: r.ID, Open: true}).Validate(), new(r.Apply(Spec{Command: []string{"true"}})).Validate())
}

// Apply returns the spec as it runs again.
func (r *Retry) Apply(spec Spec) Spec {
	spec.Resources.MilliCPU = cmp.Or(int64(math.Round(r.CPU*1000)), spec.Resources.MilliCPU)
	spec.Resources.Memory = cmp.Or(int64(r.Memory), spec.Resources.Memory)
	spec.Timeout = cmp.Or(r.Timeout, spec.Timeout)
	if len(r.Env) > 0 {
		env := maps.Collect(maps.All(spec.Env))
		maps.Copy(env, r.Env)
		spec.Env = env
	}
	return spec
}
