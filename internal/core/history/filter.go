package history

import (
	"strings"

	"github.com/tasktier/tasktier/task"
)

// NoJob is the Job of a filter that selects the tasks that are part of none. No job can have this name.
const NoJob = "-"

// Selects reports whether a task passes all of a filter but its State.
func Selects(f task.Filter, owner, job string, labels map[string]string) bool {
	return (f.Owner == "" || f.Owner == owner) && (f.Job == "" || f.Job == job || (f.Job == NoJob && job == "")) && HasLabel(f, labels)
}

// HasLabel reports whether these labels pass a filter.
func HasLabel(f task.Filter, labels map[string]string) bool {
	key, wanted, _ := strings.Cut(f.Label, "=")
	value, has := labels[key]
	return f.Label == "" || (has && value == wanted)
}
