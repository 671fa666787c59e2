package partitions

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tasktier/tasktier/task"
)

// Show returns a submitted spec as users see it for the task with this id and partition, which may be nil.
func Show(submitted *task.Spec, id string, p *task.Partition) *task.Spec {
	spec := submitted.Shown()
	if spec.ID = id; p == nil {
		return spec
	}
	if len(p.Args) > 0 {
		spec.Command = slices.Concat(spec.Command, p.Args)
	}
	spec.Env, spec.Labels = Overlay(spec.Env, p.Env), Overlay(spec.Labels, p.Labels)
	if p.Node == "" && p.Key == "" {
		return spec
	}
	var placement task.Placement
	if spec.Placement != nil {
		placement = *spec.Placement
	}
	placement.Node, placement.Key = cmp.Or(p.Node, placement.Node), cmp.Or(p.Key, placement.Key)
	spec.Placement = &placement
	return spec
}

// Overlay returns the pairs of both maps, with over's where they differ. It changes neither, and may return one of them.
func Overlay(under, over map[string]string) map[string]string {
	if len(over) == 0 {
		return under
	}
	if len(under) == 0 {
		return over
	}
	all := maps.Clone(under)
	maps.Copy(all, over)
	return all
}
