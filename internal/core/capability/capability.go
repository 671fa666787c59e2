// Package capability owns the list of what this release can do that an older one would drop in
// silence, and says which of those a task requires.
package capability

import (
	"github.com/tasktier/tasktier/internal/core/summary"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// Stdin is a task's standard input, streamed from its caller.
const Stdin tier.Capability = "stdin"

// Gangs is holding a stage's tasks until all can start.
const Gangs tier.Capability = "gangs"

// Known is what this release's daemons say in their greetings, and its branches pass on.
func Known() []tier.Capability {
	return []tier.Capability{
		Stdin,
		Gangs,
		summary.NoImages,
	}
}

// Required returns what every tier on a task's way must be capable of.
func Required(spec *task.Spec) (required []tier.Capability) {
	if spec.Stdin {
		required = append(required, Stdin)
	}
	return required
}
