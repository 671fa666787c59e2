package task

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
