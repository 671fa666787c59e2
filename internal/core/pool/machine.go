package pool

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/tasktier/tasktier/internal/core/downlink"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

const (
	// machineGone is the state of a stopped machine, for as long as its node might still call.
	machineGone  tier.MachineState = "gone"
	rememberGone                   = 15 * time.Minute

	// reopenTime covers the reports that a node sent before it heard that it is kept.
	reopenTime = 2 * time.Second

	firstBackoff, lastBackoff = time.Second, 2 * time.Minute
	// After brokenAfter failed rounds, machines are tried one at a time, and the pool stops promising
	// growth between tries. After giveUpAfter, what Grow granted is no longer tried for.
	brokenAfter, giveUpAfter = 3, 8
)

// machine is one that the pool started, or is about to. Each state is stored before it is acted on.
type machine struct {
	Name   string            `json:"name"`
	Number uint64            `json:"number,omitempty"`
	ID     string            `json:"id,omitempty"`
	State  tier.MachineState `json:"state"`
	Since  time.Time         `json:"since"`
	// Started and Stopped are whether the provider has said so.
	Started bool `json:"started,omitempty"`
	Stopped bool `json:"stopped,omitempty"`
	// Granted is whether Grow asked for it.
	Granted bool `json:"granted,omitempty"`
	// Child is the id of its node.
	Child string `json:"child,omitempty"`
	// Retire is what its node must echo before it is stopped. With ForGood, no demand takes it back.
	Retire  uint64 `json:"retire,omitempty"`
	ForGood bool   `json:"for_good,omitempty"`

	child *downlink.Child
	// entered is when this core first had it in its state.
	entered time.Time
	// idleSince is zero while it is busy. Turnover shows the tasks that came and went unseen.
	idleSince time.Time
	turnover  uint64
	keptAt    time.Time
	callState
}

// is reports whether a node's tier.machine means this machine.
func (m *machine) is(name string) bool { return name != "" && (name == m.Name || name == m.ID) }

func (m *machine) reachable() bool { return m.child != nil && m.child.Reachable() }

// serves reports whether the machine takes work, or is expected to.
func (m *machine) serves() bool {
	return m.State == tier.MachineBooting || (m.State == tier.MachineActive && m.child != nil && !m.child.Silent)
}

func (m *machine) attempts() int {
	if m.child == nil {
		return 0
	}
	return m.child.View.Room.Attempts
}

func (p *Pool) saveMachine(m *machine) { p.j.Put(machinePrefix+m.Name, m) }

func (p *Pool) enter(m *machine, state tier.MachineState) {
	m.State, m.Since, m.entered = state, p.j.Now, p.j.Now
	p.saveMachine(m)
	p.instruct(m)
}

// instruct keeps a node's standing orders in step with its machine's record.
func (p *Pool) instruct(m *machine) {
	if m.child == nil {
		return
	}
	standing := m.child.Standing()
	standing.Retire, standing.Drain = m.Retire, p.branch.Drain()
	m.child.Stand(m.cordon(standing))
}

// cordon has services move off a machine that is going for good, since they never end by themselves.
func (m *machine) cordon(standing tier.Standing) tier.Standing {
	if m.ForGood {
		standing.Drain = max(standing.Drain, tier.Cordon)
	}
	return standing
}

// Orders returns the orders that all children share, as the pool would have them for one.
func (p *Pool) Orders(child *downlink.Child, standing tier.Standing) tier.Standing {
	if standing.Retire != 0 {
		if i := slices.IndexFunc(p.machines, func(m *machine) bool { return m.child == child }); i >= 0 {
			return p.machines[i].cordon(standing)
		}
	}
	return standing
}

func (p *Pool) addMachine(granted bool) {
	p.Named++
	m := &machine{Name: p.Tags[len(p.Tags)-1] + strconv.FormatUint(p.Named, 10), Number: p.Named, Granted: granted}
	p.machines = append(p.machines, m)
	p.save()
	p.enter(m, tier.MachineBooting)
}

func (p *Pool) pair(m *machine, child *downlink.Child) {
	joinedLate := m.State == tier.MachineStopping && m.Child == ""
	m.Child, m.child = child.Peer.ID, child
	p.saveMachine(m)
	if joinedLate && !m.Stopped {
		// It joined under an ID that the pool did not know yet, and may have been given work.
		p.retire(m, true)
	}
}

// review moves a machine on, as far as its node's reports and the clock say.
func (p *Pool) review(m *machine) {
	switch {
	case m.State == tier.MachineStopping:
	case m.Child != "" && m.child == nil:
		p.j.Warn("stopping the machine %s, whose node has been removed", m.Name)
		p.enter(m, tier.MachineStopping)
	case m.vanished():
		p.writeOff(m)
	case m.State == tier.MachineBooting:
		p.reviewBoot(m)
	}
	if m.State != tier.MachineActive {
		return
	}
	room := &m.child.View.Room
	switch {
	case room.Attempts > 0 || len(room.Held) > 0 || p.branch.Attempts(m.Child) > 0 || !m.reachable():
		m.idleSince = time.Time{}
	case m.idleSince.IsZero() || room.Turnover != m.turnover:
		m.idleSince = p.j.Now
	}
	m.turnover = room.Turnover
}

func (p *Pool) reviewBoot(m *machine) {
	timeout := p.settings.BootTimeout
	switch {
	case m.reachable() && m.child.Profile.State != tier.Benched && m.child.Profile.Total.MilliCPU > 0:
		p.enter(m, tier.MachineActive)
		p.learnFrom(m)
		p.Failures, p.Failure, p.retryAt = 0, "", time.Time{}
		p.save()
	case !p.j.Wake.Await(m.entered.Add(timeout)):
	case m.reachable():
		p.failBoot(m, fmt.Sprintf("%s joined but takes no work: %s", m.Name, m.child.Profile.Message))
	default:
		p.failBoot(m, fmt.Sprintf("%s did not join within pool.boot_timeout, which is %v; check that it runs a node master with tier.parent and tier.machine set",
			m.Name, task.Duration(timeout)))
	}
}

// writeOff gives up a machine that neither its provider nor its link knows of any more.
func (p *Pool) writeOff(m *machine) {
	if m.State == tier.MachineBooting {
		p.failBoot(m, m.Name+" ended before it was ready for work")
	} else {
		p.j.Warn("the machine %s has ended unasked", m.Name)
	}
	p.enter(m, tier.MachineStopping)
}

// failBoot gives up a machine that never took work, and puts off the next start.
func (p *Pool) failBoot(m *machine, why string) {
	if p.Failure = why; m.Number > p.FailedThrough {
		p.Failures, p.FailedThrough = p.Failures+1, p.Named
		p.retryAt = p.j.Now.Add(backoff(p.Failures))
		p.j.Warn("the pool starts no machine for %v: %s", backoff(p.Failures), why)
	}
	if m.Granted {
		p.Owed++
	}
	if p.Failures >= giveUpAfter && p.Owed > 0 {
		p.j.Warn("giving up on %d nodes that were asked for, after %d failures in a row", p.Owed, p.Failures)
		p.Owed = 0
	}
	p.save()
	p.retire(m, true)
}

func backoff(failures int) time.Duration {
	if failures == 0 {
		return 0
	}
	return min(firstBackoff<<min(failures-1, 16), lastBackoff)
}

// retire begins to give a machine back. If it has a node, only that can say when it is empty.
func (p *Pool) retire(m *machine, forGood bool) {
	if m.child == nil {
		p.enter(m, tier.MachineStopping)
		return
	}
	m.Retire, m.ForGood = p.j.Serial(), forGood
	p.enter(m, tier.MachineDraining)
}

// keep takes back a machine that was retired for being idle.
func (p *Pool) keep(m *machine) {
	m.Retire, m.idleSince, m.keptAt = 0, time.Time{}, p.j.Now
	p.enter(m, tier.MachineActive)
}

// reopening reports whether a machine was kept, and its node may not show its room yet.
func (p *Pool) reopening(m *machine) bool {
	return m.State == tier.MachineActive && m.serves() && (m.child.View.Profile.Retired != 0 || !p.j.Wake.Await(m.keptAt.Add(reopenTime)))
}

// finishDrains stops the machines whose nodes have committed that they are empty for good.
func (p *Pool) finishDrains() {
	for _, m := range p.machines {
		switch {
		case m.State != tier.MachineDraining:
		case m.child.View.Profile.Retired == m.Retire:
			// An offer may have crossed that report. Without the node's refusal, it would count as lost.
			if p.branch.Attempts(m.Child) == 0 || m.child.Silent {
				p.enter(m, tier.MachineStopping)
			}
		case !m.ForGood && m.reachable() && m.child.Profile.State == tier.Draining && m.attempts() > 0 && p.branch.Attempts(m.Child) == 0:
			// Another owner's task got there first.
			p.keep(m)
		}
	}
}

// buryStopped removes stopped machines and their nodes. What a dead node held is reported lost only
// once its lease is over, in case the provider is wrong.
func (p *Pool) buryStopped() {
	p.machines = slices.DeleteFunc(p.machines, func(m *machine) bool {
		if !m.Stopped {
			return false
		}
		if m.child != nil {
			if p.branch.HasFenced(m.child) && !m.child.LeaseOver() {
				return false
			}
			p.branch.Forget(m.child, "its machine "+m.Name+" has ended")
			m.child = nil
		}
		p.enter(m, machineGone)
		p.gone = append(p.gone, m)
		return true
	})
	for len(p.gone) > 0 && p.j.Wake.Await(p.gone[0].entered.Add(rememberGone)) {
		p.j.Delete(machinePrefix + p.gone[0].Name)
		p.gone = p.gone[1:]
	}
}
