package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/tasktier/tasktier/routes"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

const (
	stormLength = 30 * time.Second
	// calmAfter is how long the last faults may take to heal.
	calmAfter = 20 * time.Second
	// calmLimit is how long the fleet has to finish its work once every fault has healed.
	calmLimit = 12 * time.Minute
)

// Storm is one seeded trial: a small fleet, a mixed load, and faults, after which all must converge.
type Storm struct {
	*World
	// Mild storms only kill and depose daemons, briefly, which must cost no attempt.
	Mild bool

	coordinators, nodes []*Daemon
	checker             *Checker
	bill                bill
	upheaval
	load
}

// NewStorm lays out the fleet of a seed.
func NewStorm(seed uint64) *Storm {
	w := New(seed)
	s := &Storm{World: w, Mild: seed%4 == 0, load: newLoad(), bill: bill{}}
	w.LostAfter, w.ForgetAfter, w.Lease = 4*time.Second, w.Between(10*time.Second, time.Minute), w.Between(2*time.Second, 8*time.Second)
	w.Encode, w.Teams = seed%10 == 1, stormTeams
	w.Weather = Weather{
		Latency: w.Between(100*time.Microsecond, 5*time.Millisecond), Drift: 0.04, CommitFailure: w.Rand.Float64() / 100,
		Loss: w.Rand.Float64() / 20, Doubling: w.Rand.Float64() / 5, Lateness: w.Rand.Float64() / 8, Delay: w.Between(time.Second, 15*time.Second),
	}
	if s.Mild {
		w.LostAfter, w.ForgetAfter, w.Lease, w.Weather.Loss, w.Weather.Lateness = time.Minute, time.Hour, time.Minute, 0, 0
	}
	urgent, strict, patient := routes.New("urgent", "prod", "lone"), routes.New("strict", "lone", "prod"), routes.New(routes.Default, "prod")
	s.vary(&urgent, &patient)
	top := w.Branch(Master{Name: "prod", Level: "cluster"})
	zones := []*Daemon{w.Branch(Master{Name: "az-a", Parent: top, Level: "az"}), w.Branch(Master{Name: "az-b", Parent: top, Level: "az"})}
	for i := range 3 + w.Rand.IntN(3) {
		s.nodes = append(s.nodes, w.Node(Master{Name: fmt.Sprintf("n%d", i), Parent: zones[i%2], Capacity: Cores(3 + w.Rand.IntN(2))}))
	}
	s.nodes = append(s.nodes, w.Node(Master{Name: "lone", Capacity: Cores(2)}))
	urgent.WhenFull, strict.WhenFull = []routes.Step{routes.Preempt, routes.Wait}, []routes.Step{routes.Fail}
	patient.ReserveAfter = task.Duration(2 * time.Second)
	s.coordinators = []*Daemon{
		w.Coordinator("one", []routes.Route{urgent, strict, patient}, top, s.nodes[len(s.nodes)-1]),
		w.Coordinator("two", nil, [...]*Daemon{top, zones[0]}[w.Rand.IntN(2)]),
	}
	if seed%4 >= 2 {
		s.planUpheaval(top, zones)
	}
	s.checker, w.Preparation = Check(w, s.specOf), pick(w, []time.Duration{0, 50 * time.Millisecond, 2 * time.Second})
	CheckGangs(w)
	w.Watchers = append(w.Watchers, s, s.bill)
	return s
}

// Started implements Watcher: a stage that is not eager starts only after what it follows.
func (s *Storm) Started(p *Process) {
	s.checkOrder(p)
	s.checkQuota(p)
}

// Ended implements Watcher: nothing is ended unasked.
func (s *Storm) Ended(p *Process) {
	if s.Mild && p.Run.Reason == task.ReasonLost {
		s.Violate("%s is lost, though no daemon was away for long", p.Task())
	}
}

// Blow runs the storm, heals everything, and returns the promises that were broken.
func (s *Storm) Blow() []string {
	for range 50 {
		s.After(s.Between(0, stormLength), s.request)
	}
	for range s.Rand.IntN(6) {
		s.After(s.Between(0, stormLength), s.requestGang)
	}
	for range 3 + s.Rand.IntN(20) {
		s.After(s.Between(0, stormLength), s.strike)
	}
	s.RunUntil(time.Second, stormLength, func() bool { s.audit(); return false })
	s.Weather = Weather{Latency: s.Weather.Latency}
	s.Run(calmAfter)
	s.endServices()
	if !s.RunUntil(2*time.Second, calmLimit, func() bool { s.endStrays(); return s.audit() == "" && s.leftovers() == "" }) {
		s.Violate("no convergence: %s %s", s.audit(), s.leftovers())
	} else {
		s.checkUsage()
	}
	return s.Violations()
}

func pick[T any](w *World, from []T) T { return from[w.Rand.IntN(len(from))] }

func (s *Storm) strike() {
	d, long := pick(s.World, s.Daemons), s.Between(0, 18*time.Second)
	kind := s.Rand.IntN(9)
	if s.Mild {
		kind, long = kind%3, long/6
	}
	switch node := pick(s.World, s.nodes); {
	case kind < 2 || (kind == 2 && d.Machine != nil):
		d.Crash(long)
	case kind == 2:
		d.Depose(long / 6)
	case kind == 3:
		d.Pause(long)
	case kind == 4:
		node.Machine.Reboot(long)
	case kind == 5:
		node.Machine.Broken = true
		s.After(long, func() { node.Machine.Broken = false })
	default:
		pick(s.World, d.Links()).Cut(long, s.Chance(0.5))
	}
}

// leftovers names something that a fleet with no work should not have.
func (s *Storm) leftovers() string {
	for _, node := range s.nodes {
		if node.Machine.Holds() > 0 {
			return node.Peer.Name + " still holds a rank"
		}
		if running := node.Machine.Running(); len(running) > 0 {
			return fmt.Sprintf("%s still runs %s", node.Peer.Name, running[0].Task())
		}
	}
	for _, d := range s.Daemons {
		if d.Core() == nil {
			return d.Peer.Name + " is down"
		}
		if settled, ok := d.Core().(interface{ Settled() bool }); ok && !settled.Settled() {
			return d.Peer.Name + " holds attempts"
		}
		tree := d.Tasks().Tree()
		if tree.Running > 0 || !tree.Capacity.Free.Equal(tree.Capacity.Total) {
			return d.Peer.Name + " counts room as used"
		}
		if i := slices.IndexFunc(tree.Children, func(t tier.Tree) bool { return t.State != tier.Active }); i >= 0 {
			return fmt.Sprintf("%s has %s as %s", d.Peer.Name, tree.Children[i].Name, tree.Children[i].State)
		}
	}
	return ""
}
