package leaf

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tasktier/tasktier/task"
)

// endless is the lease of a fenced attempt on a leaf that has no parent.
const endless = 100 * 365 * 24 * time.Hour

// leaseEnd returns until when fenced attempts may run.
func (c *Core) leaseEnd() time.Time {
	if until, limited := c.Lease(); limited {
		return until
	}
	return c.j.Now.Add(endless)
}

func (c *Core) mayLaunch(e *entry) bool { return !e.Fenced() || c.leaseEnd().After(c.j.Now) }

func (c *Core) launch(e *entry) {
	e.Local = local{Launched: true, Devices: c.pickDevices(e.Needs()), since: c.j.Now, unsure: e.Fenced()}
	c.launched = append(c.launched, e)
	c.holdings.add(e)
	c.Save(e)
	c.j.Emit(c.describe(e))
}

func (c *Core) adopt(e *entry) {
	e.Local.unsure = true
	c.launched = append(c.launched, e)
	c.holdings.add(e)
	c.j.Emit(Adopt{Launch: c.describe(e), Started: e.Report.State == task.Running})
	if e.Cancel != nil {
		c.end(e)
	}
}

// renew passes a longer lease on to the fenced attempts, but for those that are to end: the parent
// counts on that when it grants a lease again.
func (c *Core) renew() {
	until, limited := c.Lease()
	if !limited || !until.After(c.renewed) {
		return
	}
	c.renewed = until
	renew := Renew{Until: until}
	for _, e := range c.launched {
		if e.Fenced() && (e.Cancel == nil || e.Cancel.Reason != task.ReasonLost) {
			renew.Attempts = append(renew.Attempts, e.Offer.ID)
		}
	}
	if len(renew.Attempts) > 0 {
		c.j.Emit(renew)
	}
}

// pickDevices hands out ids that no launched attempt has.
func (c *Core) pickDevices(needs task.Resources) map[string][]string {
	var picked map[string][]string
	for name, n := range needs.Named {
		for _, id := range c.settings.Devices[name] {
			taken := func(e *entry) bool { return slices.Contains(e.Local.Devices[name], id) }
			if int64(len(picked[name])) == n || slices.ContainsFunc(c.launched, taken) {
				continue
			}
			if picked == nil {
				picked = map[string][]string{}
			}
			picked[name] = append(picked[name], id)
		}
	}
	return picked
}

func (c *Core) describe(e *entry) Launch {
	spec := e.Work.Spec
	launch := Launch{
		Attempt: e.Offer.ID, Command: spec.Command, Env: c.environment(e), Dir: spec.Dir, Image: spec.Image,
		Resources: e.Needs(), Timeout: time.Duration(spec.Timeout), KillGrace: spec.Grace(), Ports: spec.Ports,
	}
	if p := e.Offer.Partition; p != nil {
		launch.Command, launch.Inputs = slices.Concat(spec.Command, p.Args), []byte{}
		for _, input := range p.Inputs {
			launch.Inputs = append(append(launch.Inputs, input...), '\n')
		}
		if len(p.Inputs) == 0 {
			launch.Inputs = nil
		}
	}
	if e.Work.Upstream != nil {
		launch.Upstream = append([]byte{}, *e.Work.Upstream...)
	}
	if h := e.Work.Health; h != nil {
		launch.Health = &task.Health{
			Port: h.Port, Path: h.Path,
			Grace: cmp.Or(h.Grace, task.Duration(30*time.Second)), Interval: cmp.Or(h.Interval, task.Duration(time.Second)),
		}
	}
	if e.Fenced() {
		launch.Lease = c.leaseEnd()
	}
	return launch
}

// environment sets the task's own variables first, so that they cannot replace the others.
func (c *Core) environment(e *entry) map[string]string {
	env := make(map[string]string, len(e.Work.Spec.Env)+8)
	maps.Copy(env, e.Work.Spec.Env)
	if p := e.Offer.Partition; p != nil {
		maps.Copy(env, p.Env)
	}
	env["TASK_ID"], env["TASK_ATTEMPT"] = e.Offer.Task, strconv.Itoa(e.Offer.Number)
	env["TASK_NODE"], env["TASK_PATH"] = c.settings.Name, e.Work.Path
	if e.Work.Job != "" || e.Work.Service != "" {
		env["TASK_INDEX"] = strconv.Itoa(e.Offer.Index)
	}
	if e.Work.Count > 0 {
		env["TASK_COUNT"] = strconv.Itoa(e.Work.Count)
	}
	if e.Offer.LockToken > 0 {
		env["TASK_LOCK_TOKEN"] = strconv.FormatUint(e.Offer.LockToken, 10)
	}
	for name := range c.settings.Devices {
		ids := strings.Join(e.Local.Devices[name], ",")
		if env["TASK_DEVICES_"+task.Variable(name)] = ids; name == "gpu" {
			env["CUDA_VISIBLE_DEVICES"] = ids
		}
	}
	return env
}
