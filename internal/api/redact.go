package api

import (
	"github.com/tasktier/tasktier/internal/host/auth"
	"github.com/tasktier/tasktier/task"
)

// hidden stands for the value of a variable that the user may not see.
const hidden = "<hidden>"

// redact returns a spec as the user may see it: with the values of env only for an admin, or for
// its owner if that may still submit; and never with its notify token. The core's copy is untouched.
func (c *Call) redact(spec *task.Spec, owner string) *task.Spec {
	if spec == nil {
		return nil
	}
	trusted := c.User.Role == auth.Admin || (c.User.Role == auth.Submit && c.User.Name == owner)
	if (trusted || len(spec.Env) == 0) && spec.Notify == nil {
		return spec
	}
	shown := spec.Shown()
	if !trusted {
		shown.Env = make(map[string]string, len(spec.Env))
		for name := range spec.Env {
			shown.Env[name] = hidden
		}
	}
	return shown
}

func (c *Call) redactAll(statuses []task.Status) []task.Status {
	for i := range statuses {
		statuses[i].Spec = c.redact(statuses[i].Spec, statuses[i].Owner)
	}
	return statuses
}
