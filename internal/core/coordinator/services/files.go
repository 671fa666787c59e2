package services

import "github.com/tasktier/tasktier/task"

// KeepFiles passes on each spec from which an instance may yet be made.
func (c *Controller) KeepFiles(keep func(team string, spec *task.Spec)) {
	for _, s := range c.services {
		if keep(s.Template.Team, s.Template.Spec); s.Fallback != nil {
			keep(s.Template.Team, s.Fallback.Spec)
		}
	}
}
