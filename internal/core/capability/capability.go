// Package capability owns the list of what this release can do that an older one would drop in
// silence, and says which of those a task requires.
package capability

import (
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// Known is what this release's daemons say in their greetings, and its branches pass on.
func Known() []tier.Capability { return nil }

// Required returns what every tier on a task's way must be capable of.
func Required(*task.Spec) []tier.Capability { return nil }
