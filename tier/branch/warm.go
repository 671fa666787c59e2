package branch

import (
	"slices"

	"github.com/tasktier/tasktier/internal/core/summary"
	"github.com/tasktier/tasktier/task"
)

const (
	// weightWarm outweighs any strategy, but not free room, so no attempt waits for a child that has its files.
	weightWarm = 3
	// A branch remembers maxWarm sets of files, and for each the last warmChildren children to start a task with it.
	maxWarm      = 1024
	warmChildren = sample
)

// warmth has, for a hash of a spec's files and set-up, the ids of the children that are likely to have them
// cached. It is a hint, and is not stored.
type warmth map[uint64][]string

// cachedOf returns 0 for a spec that has nothing cached.
func cachedOf(spec *task.Spec) (hash uint64) {
	for _, file := range spec.Files {
		hash += summary.Hash("file", file.Digest)
	}
	for _, word := range spec.Setup {
		hash += summary.Hash("setup", word)
	}
	return hash
}

// note takes news that a child has started a task. One that only prepares does not count, so that the first
// tasks of an array spread as they would without files.
func (w warmth) note(spec *task.Spec, child string) {
	key := cachedOf(spec)
	known := w[key]
	if key == 0 || slices.Contains(known, child) {
		return
	}
	if known == nil && len(w) >= maxWarm {
		clear(w)
	}
	w[key] = append(known[max(len(known)-warmChildren+1, 0):], child)
}

// children returns those to prefer for a spec.
func (w warmth) children(spec *task.Spec) []string {
	if len(w) == 0 {
		return nil
	}
	return w[cachedOf(spec)]
}
