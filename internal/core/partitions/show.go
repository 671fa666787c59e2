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
	if len(p.Env) > 0 {
		env := map[string]string{}
		maps.Copy(env, spec.Env)
		maps.Copy(env, p.Env)
		spec.Env = env
	}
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
