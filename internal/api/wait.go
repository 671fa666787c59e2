package api

import (
	"net/http"
	"time"

	"github.com/tasktier/tasktier/task"
)

var (
	waitParams = []Param{waitParam, untilParam}
	waitParam  = durationParam("wait", "Hold the reply until the state is final, for this long at most.")
	untilParam = choiceParam("until", "End the wait at this state too.", task.Running)

	errStopping = problem(http.StatusServiceUnavailable, "this daemon is stopping; try again")
)

// wait is what a call's wait and until ask for.
type wait struct {
	deadline time.Time
	until    task.State
}

func (c *Call) wait() wait {
	w := wait{until: task.State(c.Text(untilParam))}
	if d := c.duration(waitParam); d > 0 {
		w.deadline = time.Now().Add(d)
	}
	return w
}

func (w wait) asked() bool { return !w.deadline.IsZero() }

func (w wait) endsAt(state task.State) bool { return state.Final() || state == w.until }

// await calls look now and after each change to what id names, until look is done, or the
// deadline passes. A zero deadline never does.
func (c *Call) await(watch func(string) (<-chan struct{}, func()), id string, deadline time.Time, look func() (done bool, err error)) error {
	changed, cancel := watch(id)
	defer cancel()
	var expired <-chan time.Time
	if !deadline.IsZero() {
		timer := time.NewTimer(time.Until(deadline))
		defer timer.Stop()
		expired = timer.C
	}
	for {
		if done, err := look(); done || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-expired:
			return nil
		case <-c.Done():
			return c.Err()
		case <-c.server.open.Done():
			return errStopping
		}
	}
}

// following is the tasks that a call shows, as one core has them.
type following struct {
	core     Core
	statuses map[string]func() (task.Status, error)
}

// follow lets statusOf show how these tasks ended, even if they leave the history before it is asked.
func (c *Call) follow(core Core, ids ...string) {
	c.following = following{core, make(map[string]func() (task.Status, error), len(ids))}
	for _, id := range ids {
		c.following.statuses[id] = core.Follow(id)
	}
}

func (c *Call) statusOf(core Core, id string) (task.Status, error) {
	if status := c.following.statuses[id]; status != nil && c.following.core == core {
		return status()
	}
	return core.Status(id)
}

// awaitTasks keeps statuses up to date until the call's wait ends for all of them.
func (c *Call) awaitTasks(statuses []task.Status) error {
	w := c.wait()
	for next := 0; w.asked() && time.Now().Before(w.deadline); {
		for next < len(statuses) && w.endsAt(statuses[next].State) {
			next++
		}
		if next == len(statuses) {
			return nil
		}
		// One watch at a time is enough, since all must end.
		watched := next
		err := c.await(c.server.core.WatchTask, statuses[watched].ID, w.deadline, func() (bool, error) {
			passed, err := c.refresh(statuses[watched:], w.endsAt)
			next = watched + passed
			return passed > 0, err
		})
		if err != nil {
			return err
		}
	}
	if !w.asked() {
		return nil
	}
	_, err := c.refresh(statuses, func(task.State) bool { return true })
	return err
}

// refresh reads statuses anew, in one turn, up to the first whose state does not pass. It returns
// how many passed.
func (c *Call) refresh(statuses []task.Status, passes func(task.State) bool) (int, error) {
	return Read(c, c.server.core, func(core Core) (int, error) {
		for i, known := range statuses {
			if known.State.Final() {
				continue
			}
			status, err := c.statusOf(core, known.ID)
			if err != nil {
				return i, err
			}
			if statuses[i] = status; !passes(status.State) {
				return i, nil
			}
		}
		return len(statuses), nil
	})
}

// awaitJob keeps a job's status up to date until the call's wait ends.
func (c *Call) awaitJob(coordinator Loop[Coordinator], job *task.JobStatus) error {
	w, id := c.wait(), job.ID
	if !w.asked() || w.endsAt(job.State) {
		return nil
	}
	look := func() (bool, error) {
		fresh, err := Read(c, coordinator, func(core Coordinator) (task.JobStatus, error) { return core.Job(id) })
		if err == nil {
			*job = fresh
		}
		return w.endsAt(job.State), err
	}
	err := c.await(coordinator.WatchJob, id, w.deadline, look)
	if err == nil && !w.endsAt(job.State) {
		_, err = look()
	}
	return err
}
