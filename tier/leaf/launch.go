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
	if until, limited := c.ledger.Lease(); limited {
		return until
	}
	return c.j.Now.Add(endless)
}

func (c *Core) mayLaunch(a *attempt) bool { return !a.Fenced() || c.leaseEnd().After(c.j.Now) }

func (c *Core) launch(a *attempt) {
	a.Local = local{Launched: true, Devices: c.pickDevices(a.Needs()), since: c.j.Now, unsure: a.Fenced()}
	c.launched = append(c.launched, a)
	c.holdings.add(a)
	c.ledger.Save(a)
	c.j.Emit(c.describe(a))
}

func (c *Core) adopt(a *attempt) {
	a.Local.unsure = true
	c.launched = append(c.launched, a)
	c.holdings.add(a)
	c.j.Emit(Adopt{Launch: c.describe(a), Started: a.Report.State == task.Running})
	if a.Cancel != nil {
		c.end(a)
	}
}

// renew passes a longer lease on to the fenced attempts, but for those that are to end: the parent
// counts on that when it grants a lease again.
func (c *Core) renew() {
	until, limited := c.ledger.Lease()
	if !limited || !until.After(c.renewed) {
		return
	}
	c.renewed = until
	renew := Renew{Until: until}
	for _, a := range c.launched {
		if a.Fenced() && (a.Cancel == nil || a.Cancel.Reason != task.ReasonLost) {
			renew.Attempts = append(renew.Attempts, a.Offer.ID)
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
			taken := func(a *attempt) bool { return slices.Contains(a.Local.Devices[name], id) }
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

func (c *Core) describe(a *attempt) Launch {
	spec := a.Work.Spec
	launch := Launch{
		Attempt: a.Offer.ID, Command: spec.Command, Env: c.environment(a), Dir: spec.Dir, Image: spec.Image,
		Resources: a.Needs(), Timeout: time.Duration(spec.Timeout), KillGrace: spec.Grace(), Ports: spec.Ports,
		Devices: a.Local.Devices, Stdin: spec.Stdin, TTY: spec.TTY,
	}
	launch.Owner = a.Work.Owner + "/" + a.Work.User
	launch.Files, launch.Setup, launch.Outputs, launch.Filing = spec.Files, spec.Setup, spec.Outputs, a.Work.Filing
	if p := a.Offer.Partition; p != nil {
		launch.Command, launch.Inputs = slices.Concat(spec.Command, p.Args), []byte{}
		for _, input := range p.Inputs {
			launch.Inputs = append(append(launch.Inputs, input...), '\n')
		}
		if len(p.Inputs) == 0 {
			launch.Inputs = nil
		}
	}
	if a.Work.Upstream != nil {
		launch.Upstream = c.upstream.bytesOf(a.Work.Upstream)
	}
	if h := a.Work.Health; h != nil {
		launch.Health = &task.Health{
			Port: h.Port, Path: h.Path,
			Grace: cmp.Or(h.Grace, task.Duration(30*time.Second)), Interval: cmp.Or(h.Interval, task.Duration(time.Second)),
		}
	}
	if a.Fenced() {
		launch.Lease = c.leaseEnd()
	}
	c.describeRank(a, &launch)
	return launch
}

// upstreams has the launches of one turn share each TASK_UPSTREAM, which may be 16 MiB.
type upstreams map[*string][]byte

func (u *upstreams) bytesOf(text *string) []byte {
	if *u == nil {
		*u = upstreams{}
	}
	if (*u)[text] == nil {
		(*u)[text] = append([]byte{}, *text...)
	}
	return (*u)[text]
}

// environment sets the task's own variables first, so that they cannot replace the others.
func (c *Core) environment(a *attempt) map[string]string {
	env := make(map[string]string, len(a.Work.Spec.Env)+8)
	maps.Copy(env, a.Work.Spec.Env)
	if p := a.Offer.Partition; p != nil {
		maps.Copy(env, p.Env)
	}
	env["TASK_ID"], env["TASK_ATTEMPT"] = a.Offer.Task, strconv.Itoa(a.Offer.Number)
	env["TASK_NODE"], env["TASK_PATH"] = c.settings.Name, a.Work.Path
	if a.Work.Job != "" || a.Work.Service != "" {
		env["TASK_INDEX"] = strconv.Itoa(a.Offer.Index)
	}
	if a.Work.Count > 0 {
		env["TASK_COUNT"] = strconv.Itoa(a.Work.Count)
	}
	if a.Offer.LockToken > 0 {
		env["TASK_LOCK_TOKEN"] = strconv.FormatUint(a.Offer.LockToken, 10)
	}
	for name := range c.settings.Devices {
		ids := strings.Join(a.Local.Devices[name], ",")
		if env["TASK_DEVICES_"+task.Variable(name)] = ids; name == "gpu" {
			env["CUDA_VISIBLE_DEVICES"] = ids
		}
	}
	return env
}
