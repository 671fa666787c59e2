package mesos

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/backend/managed"
	"github.com/tasktier/tasktier/task"
)

const (
	// refuseFor is how long resources that suited no unit are not offered again, unless another is queued.
	refuseFor = 5 * time.Second
	// reconcileEvery is how often every task is asked after, since the master may drop any message.
	reconcileEvery = 30 * time.Second
	// watchReleasedFor is how long a released task whose end was never heard is killed, should it return.
	watchReleasedFor = 7 * 24 * time.Hour
	// lastAsked is no task. The master answers in order, so its answer ends a session's first reconciliation.
	lastAsked = "tasktier-last-asked"
)

// run alone answers the master's events, until the session ends.
func (s *session) run(events <-chan event) {
	defer close(s.done)
	tolerated := patience
	silence, reconciling := time.NewTimer(tolerated), time.NewTicker(reconcileEvery)
	defer reconciling.Stop()
	var wake chan struct{}
	for s.ctx.Err() == nil {
		var err error
		select {
		case e := <-events:
			switch e.Type {
			case "SUBSCRIBED":
				if every := e.Subscribed.HeartbeatSeconds; every > 0 {
					tolerated = time.Duration(missedHeartbeats * every * float64(time.Second))
				}
				wake, err = s.m.wake, errors.Join(s.reconcile(), s.askForOffers(true))
			case "OFFERS":
				err = s.answer(e.Offers.Offers)
			case "UPDATE":
				err = s.update(e.Update.Status)
			}
			silence.Reset(tolerated)
		case <-wake:
			err = s.askForOffers(true)
		case <-reconciling.C:
			err = errors.Join(s.reconcile(), s.askForOffers(false))
		case <-silence.C:
			err = fmt.Errorf("%s sent no heartbeat for %s", s.master, task.Duration(tolerated))
		case <-s.ctx.Done():
		}
		if err != nil {
			s.end(err)
		}
	}
}

// askForOffers suppresses offers while no unit waits. With afresh it also has those made again that were declined.
func (s *session) askForOffers(afresh bool) error {
	s.m.mu.Lock()
	wants := len(s.m.queue) > 0
	s.m.mu.Unlock()
	wanted := s.wantsOffers
	switch s.wantsOffers = wants; {
	case wants && (afresh || !wanted):
		return s.send(s.ctx, call{Type: "REVIVE"})
	case !wants && wanted:
		return s.send(s.ctx, call{Type: "SUPPRESS"})
	}
	return nil
}

// answer keeps no offer, so that other frameworks never wait for this one.
func (s *session) answer(offers []offer) error {
	var declined answer
	declined.Filters.RefuseSeconds = refuseFor.Seconds()
	for _, o := range offers {
		launch := operation{Type: "LAUNCH"}
		var err error
		if launch.Launch.Tasks, err = s.place(o); len(launch.Launch.Tasks) == 0 {
			declined.OfferIDs = append(declined.OfferIDs, o.ID)
		} else {
			err = errors.Join(err, s.send(s.ctx, call{Type: "ACCEPT", Accept: answer{OfferIDs: []id{o.ID}, Operations: []operation{launch}, Filters: declined.Filters}}))
		}
		if err != nil {
			return err
		}
	}
	if declined.OfferIDs != nil {
		if err := s.send(s.ctx, call{Type: "DECLINE", Decline: declined}); err != nil {
			return err
		}
	}
	// An offer shows that the master still sends them, whatever it was last told.
	s.wantsOffers = true
	return s.askForOffers(false)
}

// place takes from the queue, oldest first, the units that fit an offer, and writes them down.
func (s *session) place(o offer) (tasks []taskInfo, err error) {
	m := s.m
	m.mu.Lock()
	defer m.mu.Unlock()
	m.queue = slices.DeleteFunc(m.queue, func(w waiter) bool {
		taken, left, fits := take(o.Resources, w.needs)
		if !fits || err != nil {
			return false
		}
		// The executor of a command has its task's id.
		sandbox := "/frameworks/" + s.framework.Value + "/executors/" + w.info.TaskID.Value + "/runs/latest"
		err = m.records.put(record{
			Status: status{TaskID: w.info.TaskID, AgentID: o.AgentID}, HeardAt: time.Now(),
			Sandbox: o.agentURL(s.master) + "/files/download?path=" + url.QueryEscape(sandbox),
		})
		if err == nil {
			w.info.AgentID, w.info.Resources, o.Resources = o.AgentID, taken, left
			tasks = append(tasks, w.info)
		}
		return err == nil
	})
	return tasks, err
}

// update writes an update down before it acknowledges it. An end waits for the unit's release too.
func (s *session) update(heard status) (err error) {
	taskID := heard.TaskID.Value
	if taskID == lastAsked && !s.isReady() {
		close(s.ready)
	}
	if task.CheckName("name", nameOf(taskID)) != nil {
		return nil
	}
	m := s.m
	m.mu.Lock()
	before, known := m.records.tasks[taskID]
	r, news := before.hear(heard)
	if !known && heard.UUID == nil && !r.unit().State.Live() {
		// It is a late answer about a task that has been seen to.
		m.mu.Unlock()
		return nil
	}
	if news {
		err = m.records.put(r)
		m.changed()
	}
	m.mu.Unlock()
	if err == nil && heard.UUID != nil && !heard.final() {
		err = s.acknowledge(s.ctx, heard)
	}
	if err == nil && r.Released {
		err = s.dispose(s.ctx, r)
	}
	return err
}

func (s *session) isReady() bool {
	select {
	case <-s.ready:
		return true
	default:
		return false
	}
}

func (s *session) acknowledge(ctx context.Context, heard status) error {
	return s.send(ctx, call{Type: "ACKNOWLEDGE", Acknowledge: taskRef{TaskID: heard.TaskID, AgentID: heard.AgentID, UUID: heard.UUID}})
}

// dispose takes a released task one step toward being forgotten.
func (s *session) dispose(ctx context.Context, r record) error {
	u := r.unit()
	switch {
	case u.State.Live():
		return s.send(ctx, call{Type: "KILL", Kill: taskRef{TaskID: r.Status.TaskID, AgentID: r.Status.AgentID}})
	case r.Status.final() && r.Status.UUID != nil:
		if err := s.acknowledge(ctx, r.Status); err != nil {
			return err
		}
	case u.State == managed.Ended && time.Since(r.HeardAt) < watchReleasedFor:
		return nil
	}
	s.m.mu.Lock()
	defer s.m.mu.Unlock()
	return s.m.records.remove(u.ID)
}

// reconcile asks after all that the master knows, and then by name after those that it may not. Of a
// task whose agent has yet to find a new master it says nothing, so that stays as it was.
func (s *session) reconcile() error {
	var unsettled []taskRef
	var released []record
	s.m.mu.Lock()
	for _, r := range s.m.records.tasks {
		if live := r.unit().State.Live(); live {
			unsettled = append(unsettled, taskRef{TaskID: r.Status.TaskID, AgentID: r.Status.AgentID})
		} else if r.Released {
			released = append(released, r)
		}
	}
	s.m.mu.Unlock()
	unsettled = append(unsettled, taskRef{TaskID: id{lastAsked}, AgentID: id{lastAsked}})
	err := errors.Join(s.send(s.ctx, call{Type: "RECONCILE", Reconcile: &reconcile{}}), s.send(s.ctx, call{Type: "RECONCILE", Reconcile: &reconcile{unsettled}}))
	for _, r := range released {
		err = errors.Join(err, s.dispose(s.ctx, r))
	}
	return err
}
