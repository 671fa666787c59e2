// Package plain owns the tasks that are submitted by themselves.
package plain

import (
	"cmp"

	"github.com/tasktier/tasktier/internal/core/coordinator/catalog"
	"github.com/tasktier/tasktier/internal/core/coordinator/depend"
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
	owner     *owner
}

// owner is the scheduler.Owner of every plain task.
type owner struct {
	scheduler.BaseOwner
	gates   *depend.Table
	catalog *catalog.Catalog
}

func (o *owner) Ended(t *scheduler.Task) {
	t.DropWork()
	o.gates.Ended(refOf(t), t.Outcome.State)
}

func (o *owner) Forget(t *scheduler.Task) { o.catalog.Remove(t) }

// New returns a keeper that has no task yet. Those that are stored follow, through RestoreTask.
func New(j *journal.Journal, s *scheduler.Scheduler, names *catalog.Catalog, gates *depend.Table) *Tasks {
	return &Tasks{j: j, scheduler: s, catalog: names, owner: &owner{catalog: names, gates: gates}}
}

// RestoreTask takes a stored task.
func (p *Tasks) RestoreTask(id string, template *scheduler.Template) {
	t := p.add(id, template)
	if len(t.Spec.After) > 0 {
		p.await(t, p.owner.gates.Gate(refOf(t)))
	}
}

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
	if err == nil {
		err = p.checkAfter(specs, isNew)
	}
	if err != nil {
		return nil, 0, err
	}
	ids, made := make([]string, len(specs)), make([]*scheduler.Task, 0, created)
	for i, template := range templates {
		if ids[i] = specs[i].ID; isNew[i] {
			ids[i] = cmp.Or(ids[i], p.catalog.FreshID())
			template.Serial = p.j.Serial()
			p.j.Put(catalog.TaskPrefix+ids[i], (*scheduler.TemplateRecord)(template))
			made = append(made, p.add(ids[i], template))
		}
	}
	for _, t := range made {
		needs, _ := p.owner.gates.Resolve(t.Spec.After, nil) // checkAfter has found each, and the whole batch is there by now.
		p.await(t, p.owner.gates.Hold(refOf(t), needs, false))
		p.scheduler.Announce(t)
		p.scheduler.Wait(t)
	}
	return ids, created, nil
}

func (p *Tasks) submitted(id string) (*task.Spec, string) {
	if t := p.scheduler.Task(id); t != nil {
		return t.Spec, t.User
	}
	return nil, ""
}
