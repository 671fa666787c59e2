package pool

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tasktier/tasktier/provider"
	"github.com/tasktier/tasktier/tier"
)

const (
	// The provider's list is fetched every listEvery, and more often while a machine is in doubt.
	listEvery, listInDoubt = 30 * time.Second, 5 * time.Second
	// listLag is how long a list may go on showing what was true before a start or a stop.
	listLag = time.Minute
	// missesToVanish lists in a row must lack a machine before it is taken for gone.
	missesToVanish = 2
	maxFailureText = 1000
)

// Call is a call to a method of provider.Provider. Each must be answered with Returned.
type Call struct {
	Method Method
	// Machine has the name to start, or the machine to stop.
	Machine provider.Machine
	Number  tier.Number
}

// Method names a method of provider.Provider.
type Method int

// The methods.
const (
	ListMachines Method = iota
	StartMachine
	StopMachine
)

// callState is what this core has asked the provider about one machine, and heard.
type callState struct {
	// call is the one in flight.
	call tier.Number
	// settledAt is when the last call returned. A list that was asked for before then says nothing.
	settledAt time.Time
	// listed is whether any list has had it, and misses counts those since that have not.
	listed bool
	misses int
	// failure is the last of so many failed stops.
	failure  string
	failures int
}

// listing is the state of the calls to List.
type listing struct {
	call             tier.Number
	askedAt, knownAt time.Time
	failure          string
	strangers        int
}

func (m *machine) vanished() bool { return m.misses >= missesToVanish && !m.reachable() }

func (p *Pool) call(method Method, m provider.Machine) tier.Number {
	p.calls++
	number := tier.Number{Term: p.j.LastStamp().Term, Seq: p.calls}
	p.j.Emit(p.branch.Effect(Call{Method: method, Machine: m, Number: number}))
	return number
}

// callProvider makes the calls that the records are owed, one at a time for each machine.
func (p *Pool) callProvider() {
	every := listEvery
	for _, m := range p.machines {
		if !m.reachable() {
			every = min(listInDoubt, p.host.LostAfter/2)
		}
		switch {
		case m.call != tier.Number{}:
		case m.State == tier.MachineBooting && !m.Started:
			m.call = p.call(StartMachine, provider.Machine{Name: m.Name})
		case m.State != tier.MachineStopping || m.Stopped:
		case p.unclaimed && m.Child == "" && m.ID == "" && !p.listing.knownAt.After(m.entered):
			// The child that nobody claims may be this machine's node. The list will tell.
		case p.j.Wake.Await(m.settledAt.Add(backoff(m.failures))):
			m.call = p.call(StopMachine, provider.Machine{Name: m.Name, ID: m.ID})
		}
	}
	every = min(every, p.settings.BootTimeout)
	if l := &p.listing; l.call == (tier.Number{}) && p.j.Wake.Await(l.askedAt.Add(every)) {
		l.call, l.askedAt = p.call(ListMachines, provider.Machine{}), p.j.Now
	}
}

// Returned takes the outcome of a call: the one machine of a start, or those of a list.
func (p *Pool) Returned(call Call, machines []provider.Machine, err error) {
	if call.Method == ListMachines {
		if call.Number == p.listing.call {
			p.listed(machines, err)
		}
		return
	}
	i := slices.IndexFunc(p.machines, func(m *machine) bool { return m.call == call.Number })
	if i < 0 {
		return
	}
	m := p.machines[i]
	m.call, m.settledAt = tier.Number{}, p.j.Now
	switch {
	case call.Method == StartMachine:
		p.started(m, machines, err)
	case err != nil:
		if m.failure, m.failures = failureText("stopping "+m.Name, err), m.failures+1; m.failures == 1 {
			p.j.Warn("the pool will try again, after %s", m.failure)
		}
	default:
		m.Stopped, m.failure = true, ""
		if m.State != tier.MachineStopping {
			p.enter(m, tier.MachineStopping)
		}
		p.saveMachine(m)
	}
}

func failureText(doing string, err error) string {
	return fmt.Sprintf("%s failed: %.*s", doing, maxFailureText, err.Error())
}

func (p *Pool) started(m *machine, machines []provider.Machine, err error) {
	p.findChildren()
	if err != nil && m.child == nil {
		// The machine may exist all the same, so it is stopped like any other.
		if m.State == tier.MachineBooting {
			p.failBoot(m, failureText("starting "+m.Name, err))
		}
		return
	}
	if m.Started = true; err == nil && len(machines) == 1 {
		m.ID = cmp.Or(machines[0].ID, m.ID)
	}
	p.saveMachine(m)
}

// listed reconciles the provider's list with the pool's.
func (p *Pool) listed(machines []provider.Machine, err error) {
	l := &p.listing
	if l.call = (tier.Number{}); err != nil {
		if l.failure == "" {
			p.j.Warn("%s", failureText("listing the pool's machines", err))
		}
		l.failure = failureText("listing machines", err)
		return
	}
	l.failure, l.knownAt = "", l.askedAt
	rest := make(map[string]provider.Machine, len(machines))
	for _, found := range machines {
		rest[found.Name] = found
	}
	lagging := func(m *machine) bool {
		return l.askedAt.Before(m.entered.Add(min(listLag, p.settings.BootTimeout)))
	}
	for _, m := range p.machines {
		found, exists := rest[m.Name]
		delete(rest, m.Name)
		switch {
		case exists:
			if m.listed, m.misses = true, 0; m.ID == "" && found.ID != "" {
				m.ID = found.ID
				p.saveMachine(m)
			}
		case m.reachable():
			m.misses = 0
		case m.State != tier.MachineBooting || m.child != nil || (m.Started && l.askedAt.After(m.settledAt) && (m.listed || !lagging(m))):
			m.misses++
		}
	}
	for _, m := range p.gone {
		if lagging(m) {
			delete(rest, m.Name)
		}
	}
	strangers := 0
	for _, found := range machines {
		if _, unknown := rest[found.Name]; unknown && !p.claim(found) {
			strangers++
		}
		delete(rest, found.Name)
	}
	if strangers > l.strangers {
		p.j.Warn("the provider lists %d machines that this pool did not start; it leaves them alone", strangers)
	}
	l.strangers = strangers
}

// claim takes a listed machine that has no record, if its name shows that this pool started it.
func (p *Pool) claim(found provider.Machine) bool {
	tag := p.tagIndex(found.Name)
	if tag < 0 {
		return false
	}
	known := len(p.gone)
	p.gone = slices.DeleteFunc(p.gone, func(m *machine) bool { return m.Name == found.Name })
	m := &machine{Name: found.Name, ID: found.ID, Started: true, callState: callState{listed: true}}
	p.machines = append(p.machines, m)
	if tag < len(p.Tags)-1 && len(p.gone) == known {
		// It was started after the backup that this branch was restored from, and may be at work.
		p.enter(m, tier.MachineBooting)
		return true
	}
	// A record goes only after a stop, so that stop failed, or a slow start overtook it.
	p.j.Warn("stopping the machine %s again, since its provider still lists it", m.Name)
	p.enter(m, tier.MachineStopping)
	return true
}
