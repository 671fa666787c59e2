// Package plain owns the tasks that are submitted by themselves.
package plain

import (
	"cmp"

	"github.com/tasktier/tasktier/internal/core/coordinator/catalog"
	"github.com/tasktier/tasktier/internal/core/coordinator/scheduler"
	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/internal/core/reject"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// Tasks is one coordinator's.
type Tasks struct {
	j         *journal.Journal
	scheduler *scheduler.Scheduler
	catalog   *catalog.Catalog
	owner     scheduler.Owner
}

// owner is the scheduler.Owner of every plain task.
type owner struct {
	scheduler.BaseOwner
	catalog *catalog.Catalog
}

func (*owner) Ended(t *scheduler.Task)    { t.DropWork() }
func (o *owner) Forget(t *scheduler.Task) { o.catalog.Remove(t) }

// New returns a keeper that has no task yet. Those that are stored follow, through RestoreTask.
func New(j *journal.Journal, s *scheduler.Scheduler, names *catalog.Catalog) *Tasks {
	return &Tasks{j: j, scheduler: s, catalog: names, owner: &owner{catalog: names}}
}

// RestoreTask takes a stored task.
func (p *Tasks) RestoreTask(id string, template *scheduler.Template) { p.add(id, template) }

func (p *Tasks) add(id string, template *scheduler.Template) *scheduler.Task {
	t := &scheduler.Task{ID: id, Template: template, Owner: p.owner}
	p.catalog.Add(t)
	return t
}

// Submit takes tasks, all or none. It returns their ids, and how many are new.
func (p *Tasks) Submit(caller tier.Caller, specs []*task.Spec) (ids []string, created int, err error) {
	templates, added := make([]*scheduler.Template, len(specs)), map[string]int{}
	isNew, err := reject.Sift(caller, specs, p.submitted, func(i int) (err error) {
		if templates[i], err = p.scheduler.NewTemplate(caller, specs[i]); err != nil {
			return err
		}
		route := templates[i].Route
		added[route]++
		created++
		return cmp.Or(p.catalog.CheckUnreserved(specs[i].ID), p.scheduler.AdmitInTeam(templates[i], created), p.scheduler.Admit(route, added[route]))
	})
	if err != nil {
		return nil, 0, err
	}
	ids = make([]string, len(specs))
	for i, template := range templates {
		if ids[i] = specs[i].ID; isNew[i] {
			ids[i] = cmp.Or(ids[i], p.catalog.FreshID())
			template.Serial = p.j.Serial()
			p.j.Put(catalog.TaskPrefix+ids[i], template)
			p.scheduler.Wait(p.add(ids[i], template))
		}
	}
	return ids, created, nil
}

func (p *Tasks) submitted(id string) (*task.Spec, string) {
	if t := p.scheduler.Task(id); t != nil {
		return t.Spec, t.User
	}
	return nil, ""
}
