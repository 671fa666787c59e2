// Package capability owns the list of what this release can do that an older one would drop in
// silence, and says which of those a task requires.
package capability

import (
	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/internal/core/summary"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// Stdin is a task's standard input, streamed from its caller.
const Stdin tier.Capability = "stdin"

// Gangs is holding a stage's tasks until all can start.
const Gangs tier.Capability = "gangs"

// Files is a task's files and outputs, and Setup its set-up. Each is named as the field that users write.
const (
	Files tier.Capability = "files"
	Setup tier.Capability = "setup"
)

// RelativeDir is a dir below TASK_DIR. The first release took it from the root.
const RelativeDir tier.Capability = "relative_dir"

// Known is what this release's daemons say in their greetings, and its branches pass on.
func Known() []tier.Capability {
	return []tier.Capability{
		Files,
		Setup,
		Stdin,
		RelativeDir,
		Gangs,
		summary.NoImages,
	}
}

// Required returns what every tier on a task's way must be capable of.
func Required(spec *task.Spec) (required []tier.Capability) {
	if spec.Stdin {
		required = append(required, Stdin)
	}
	if len(spec.Files)+len(spec.Outputs) > 0 {
		required = append(required, Files)
	}
	if len(spec.Setup) > 0 {
		required = append(required, Setup)
	}
	if spec.Dir != "" && spec.Dir[0] != '/' {
		required = append(required, RelativeDir)
	}
	return required
}

// Storable returns an error for a spec that a replica of an older release would misread.
func Storable(j *journal.Journal, spec *task.Spec) error {
	if required := Required(spec); len(required) > 0 {
		return j.Require(journal.CapableFormat, string(required[0]))
	}
	return nil
}
