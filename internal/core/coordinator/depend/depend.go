// Package depend owns what tasks and jobs wait for before they may start: other tasks and jobs. How one
// of those ended is kept here for as long as anything waits for it, whatever the history keeps.
package depend

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/internal/core/reject"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

const (
	gatePrefix    = "gate/"
	verdictPrefix = "verdict/"
	// gatesPerTurn keeps a turn short when very much waited for one thing.
	gatesPerTurn = 4096
)

// Ref names a task or job. Serial tells apart those that had one id, one after the other.
type Ref struct {
	Job    bool   `json:"job,omitempty"`
	ID     string `json:"id"`
	Serial uint64 `json:"serial"`
}

func (r Ref) key() string { return fmt.Sprintf("%d/%s", r.Serial, r.ID) }

func (r Ref) String() string {
	if r.Job {
		return "the job " + r.ID
	}
	return "the task " + r.ID
}

// Lookup finds what an id names now, and its state.
type Lookup func(id string) (Ref, task.State, error)

// Need is something to wait for, and how it stood when the wait began.
type Need struct {
	Ref
	State task.State
}

// target is something that gates wait for.
type target struct {
	// state is empty until it has ended.
	state task.State
	// gates has those that are yet to hear of its end, some of which may be closed. Users counts the open.
	gates []*Gate
	users int
}

// Gate holds back one task or job.
type Gate struct {
	Needs []Ref `json:"needs"`
	// AnyEnd means that a failure lets it through too.
	AnyEnd bool `json:"any_end,omitempty"`
	// Decided is called once, in a Step, with why the waiter must fail, or "" if it may start.
	Decided func(failure string) `json:"-"`

	key string
	// met is how many of the first Needs are known to be met.
	met    int
	failed *Ref
	closed bool
}

// Table is one coordinator's.
type Table struct {
	j       *journal.Journal
	lookup  Lookup
	gates   map[string]*Gate
	targets map[Ref]*target
	// open has, by serial, the targets that have not ended. A stage's tasks share one.
	open map[uint64]map[string]bool
	// due has the gates to look at.
	due []*Gate
}

// Open loads the gates. Each waiter must claim its own with Gate, and set its Decided.
func Open(j *journal.Journal, boot tier.Boot, lookup Lookup) (*Table, error) {
	t := &Table{j: j, lookup: lookup, gates: map[string]*Gate{}, targets: map[Ref]*target{}, open: map[uint64]map[string]bool{}}
	verdicts := map[string]task.State{}
	return t, cmp.Or(
		journal.Each(boot, verdictPrefix, func(key string, state *task.State) { verdicts[key] = *state }),
		journal.Each(boot, gatePrefix, func(key string, g *Gate) {
			t.enter(key, g)
			for _, need := range g.Needs {
				if state := verdicts[need.key()]; state != "" {
					t.conclude(need, state)
				}
				t.noteFailure(g, need)
			}
		}))
}

// Resolve finds what the ids of an after name. It leaves out those that have succeeded, and those
// that are coming: submitted with it, and not yet made.
func (t *Table) Resolve(after []string, coming map[string]int) (needs []Need, err error) {
	if len(after) > 0 {
		err = t.j.Require(journal.CapableFormat, "after")
	}
	for i := 0; i < len(after) && err == nil; i++ {
		if _, later := coming[after[i]]; later {
			continue
		}
		var need Need
		if need.Ref, need.State, err = t.lookup(after[i]); err != nil {
			err = reject.Field(fmt.Sprintf("after[%d]", i), "%v", err)
		} else if need.State != task.Success {
			needs = append(needs, need)
		}
	}
	return needs, err
}

// Hold makes and stores a waiter's gate. It returns nil if there is nothing to wait for.
func (t *Table) Hold(waiter Ref, needs []Need, anyEnd bool) *Gate {
	if len(needs) == 0 {
		return nil
	}
	g := &Gate{AnyEnd: anyEnd}
	for _, need := range needs {
		g.Needs = append(g.Needs, need.Ref)
	}
	t.enter(waiter.key(), g)
	t.j.Put(gatePrefix+g.key, g)
	for _, need := range needs {
		if need.State.Final() {
			t.Ended(need.Ref, need.State)
		}
		t.noteFailure(g, need.Ref)
	}
	return g
}

// Gate returns the stored gate of a waiter, or nil.
func (t *Table) Gate(waiter Ref) *Gate {
	if len(t.gates) == 0 {
		return nil
	}
	return t.gates[waiter.key()]
}

func (t *Table) enter(key string, g *Gate) {
	g.key, t.gates[key], t.due = key, g, append(t.due, g)
	for _, need := range g.Needs {
		to := t.targets[need]
		if to == nil {
			to = &target{}
			if t.targets[need] = to; t.open[need.Serial] == nil {
				t.open[need.Serial] = map[string]bool{}
			}
			t.open[need.Serial][need.ID] = true
		}
		if to.users++; to.state == "" {
			to.gates = append(to.gates, g)
		}
	}
}

func (t *Table) noteFailure(g *Gate, need Ref) {
	if g.failed == nil && !g.AnyEnd && t.targets[need].state == task.Fail {
		g.failed = &need
	}
}

// Ended takes the final state of a task or job.
func (t *Table) Ended(ref Ref, state task.State) {
	if to := t.targets[ref]; to != nil && to.state == "" {
		t.j.Put(verdictPrefix+ref.key(), state)
		t.conclude(ref, state)
	}
}

// FailSeries fails each awaited task of the series of this serial that matches.
func (t *Table) FailSeries(serial uint64, matches func(id string) bool) {
	var ids []string
	for id := range t.open[serial] {
		if matches(id) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	for _, id := range ids {
		t.Ended(Ref{ID: id, Serial: serial}, task.Fail)
	}
}

func (t *Table) conclude(ref Ref, state task.State) {
	to := t.targets[ref]
	to.state = state
	for _, g := range to.gates {
		t.noteFailure(g, ref)
	}
	t.due, to.gates = append(t.due, to.gates...), nil
	t.unlist(ref)
}

func (t *Table) unlist(ref Ref) {
	if delete(t.open[ref.Serial], ref.ID); len(t.open[ref.Serial]) == 0 {
		delete(t.open, ref.Serial)
	}
}

// Close drops a gate, which may be nil, with no decision.
func (t *Table) Close(g *Gate) {
	if g == nil || g.closed {
		return
	}
	g.closed, g.Decided = true, nil
	delete(t.gates, g.key)
	t.j.Put(gatePrefix+g.key, nil)
	for _, need := range g.Needs {
		to := t.targets[need]
		if to.users--; to.users == 0 {
			delete(t.targets, need)
			t.unlist(need)
			t.j.Delete(verdictPrefix + need.key())
		} else if len(to.gates) > 2*to.users {
			to.gates = slices.DeleteFunc(to.gates, func(other *Gate) bool { return other.closed })
		}
	}
}

// Step decides the gates that can be.
func (t *Table) Step() {
	for n := 0; len(t.due) > 0 && n < gatesPerTurn && !t.j.Full(); n++ {
		g := t.due[0]
		if t.due[0], t.due = nil, t.due[1:]; g.closed {
			continue
		}
		for g.met < len(g.Needs) && t.targets[g.Needs[g.met]].state != "" {
			g.met++
		}
		if g.failed == nil && g.met < len(g.Needs) {
			continue
		}
		decided, failure := g.Decided, ""
		if t.Close(g); g.failed != nil {
			failure = g.failed.String() + " did not succeed"
		}
		decided(failure)
	}
}

// Busy reports whether Step has something to do.
func (t *Table) Busy() bool { return len(t.due) > 0 }

// Why says what the gate's waiter waits for.
func (g *Gate) Why() task.Run {
	return task.Run{State: task.Pending, Reason: task.ReasonDependency, Message: "waits for " + g.Needs[min(g.met, len(g.Needs)-1)].String()}
}
