package branch_test

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/tasktier/tasktier/provider"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/branch"
)

// desk steps a branch whose provider is played by the test. The simulator has the tests with nodes.
type desk struct {
	*branch.Core
	t       *testing.T
	now     time.Time
	records map[string][]byte
	calls   []branch.ProviderCall
}

func newDesk(t *testing.T) *desk {
	d := &desk{t: t, now: time.Unix(1e9, 0), records: map[string][]byte{}}
	d.rebuild("first")
	return d
}

func (d *desk) rebuild(seed string) {
	boot := tier.Boot{Now: d.now, Seed: seed}
	for _, key := range slices.Sorted(maps.Keys(d.records)) {
		boot.Records = append(boot.Records, tier.Record{Key: key, Value: d.records[key]})
	}
	var err error
	d.calls = nil
	d.Core, err = branch.New(boot, branch.Settings{
		Settings: tier.Settings{Name: "A zone_with a very.long name", Kind: tier.Branch}, LostAfter: time.Minute, ForgetAfter: time.Hour,
		Pool: branch.PoolSettings{Provider: "test", Max: 3, BootTimeout: time.Hour},
	})
	if err != nil {
		d.t.Fatal(err)
	}
}

// pass ends the turn, and then has one more after so long.
func (d *desk) pass(length time.Duration) {
	for _, length := range []time.Duration{length, 0} {
		turn := d.Step()
		for _, r := range turn.Records {
			if d.records[r.Key] = r.Value; r.Value == nil {
				delete(d.records, r.Key)
			}
		}
		for _, effect := range turn.Effects {
			if call, is := effect.(branch.ProviderCall); is {
				d.calls = append(d.calls, call)
			}
		}
		d.now = d.now.Add(length)
		d.Begin(d.now)
	}
}

// answer gives every open call of a method this outcome, and returns the names that they were about.
func (d *desk) answer(method branch.ProviderMethod, err error, machines ...provider.Machine) (names []string) {
	d.pass(time.Second)
	d.calls = slices.DeleteFunc(d.calls, func(call branch.ProviderCall) bool {
		if call.Method == method {
			d.ProviderReturned(call, machines, err)
			names = append(names, call.Machine.Name)
		}
		return call.Method == method
	})
	d.pass(time.Second)
	return names
}

func (d *desk) list(machines ...provider.Machine) {
	d.answer(branch.ListMachines, nil, machines...)
	d.pass(2 * time.Minute)
	d.answer(branch.ListMachines, nil, machines...)
}

func (d *desk) startOne(id string) provider.Machine {
	d.Grow(tier.Resize{Nodes: 1})
	return provider.Machine{Name: d.answer(branch.StartMachine, nil, provider.Machine{ID: id})[0], ID: id}
}

func (d *desk) wantStops(want ...string) {
	d.t.Helper()
	if got := d.answer(branch.StopMachine, nil); !slices.Equal(got, want) {
		d.t.Fatalf("these are stopped: %v; want %v", got, want)
	}
}

func TestANewLeaderRepeatsAStartUnderTheSameName(t *testing.T) {
	d := newDesk(t)
	d.Grow(tier.Resize{Nodes: 1})
	d.pass(time.Second)
	old, name := d.calls, d.Pool().Machines[0].Name
	if !regexp.MustCompile(`^[a-z0-9]+(-[a-z0-9]+)*$`).MatchString(name) || len(name) > 40 {
		t.Errorf("%q does not suit a host", name)
	}
	d.rebuild("second")
	d.pass(time.Second)
	for _, call := range old {
		d.ProviderReturned(call, nil, errors.New("an answer for the leader before"))
	}
	if started := d.answer(branch.StartMachine, nil); !slices.Equal(started, []string{name}) || d.Pool().Error != "" {
		t.Errorf("these are started: %v, and the pool is %+v", started, d.Pool())
	}
}

func TestAStoppedMachineMayNotJoinAndIsStoppedAgainIfListed(t *testing.T) {
	d := newDesk(t)
	m, stranger := d.startOne("i-1"), provider.Machine{Name: "a-zone-with-a-very-l-00000000-1"}
	d.Shrink(tier.Resize{Nodes: 1})
	d.wantStops(m.Name)
	d.rebuild("second")
	for _, peer := range []tier.Peer{{ID: "n", Name: "n", Machine: m.ID}, {ID: "n", Name: "n", Machine: m.Name}, {ID: "n", Name: m.Name}} {
		if err := d.Connected(peer); !errors.Is(err, task.ErrConflict) {
			t.Errorf("%+v joins: %v", peer, err)
		}
	}
	d.answer(branch.ListMachines, nil, m, stranger)
	d.wantStops()
	d.list(m, stranger)
	d.wantStops(m.Name)
}

func TestAFailedStartWhoseNodeJoinsIsDrainedFirst(t *testing.T) {
	d := newDesk(t)
	d.Grow(tier.Resize{Nodes: 1})
	if err := d.Connected(tier.Peer{ID: "n", Name: "n", Kind: tier.Node, Machine: "i-1"}); err != nil {
		t.Fatal(err)
	}
	name := d.answer(branch.StartMachine, errors.New("no answer"))[0]
	d.wantStops()
	d.list(provider.Machine{Name: name, ID: "i-1"})
	d.wantStops()
	if m := d.Pool().Machines[0]; m.State != tier.MachineDraining {
		t.Errorf("the machine is %+v", m)
	}
}

func TestARestoredBranchAdoptsWhatItStartedAfterItsBackup(t *testing.T) {
	d := newDesk(t)
	d.pass(time.Second)
	backup := maps.Clone(d.records)
	later := d.startOne("i-1")
	delete(backup, "id")
	d.records = backup
	d.rebuild("restored")

	next := d.startOne("i-2")
	d.list(later, next)
	d.wantStops()
	if machines := d.Pool().Machines; len(machines) != 2 || next.Name == later.Name {
		t.Errorf("the machines are %+v", machines)
	}
}
