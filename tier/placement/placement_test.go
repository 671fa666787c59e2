package placement_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/placement"
)

func cores(n int64) task.Resources { return task.Resources{MilliCPU: n * 1000} }

func candidate(name string, total, free, load int64) *placement.Candidate {
	return &placement.Candidate{
		Peer: &tier.Peer{Name: name, Kind: tier.Node, URLs: []string{"http://" + name + ":7701"}},
		Summary: tier.Summary{
			Profile: &tier.Profile{
				State: tier.Active, Nodes: 1, Active: 1, Total: cores(total), Shapes: []task.Resources{cores(total)}, Labels: map[string]int{"disk=ssd": 1},
			},
			Room: tier.Room{Free: cores(free), MilliLoad: load * 1000},
		},
	}
}

func best(r *placement.Request, candidates ...*placement.Candidate) string {
	candidates = slices.DeleteFunc(slices.Clone(candidates), func(c *placement.Candidate) bool { return !placement.Filter(r, c).OK() })
	return slices.MaxFunc(candidates, func(a, b *placement.Candidate) int {
		if placement.Rank(r, a) > placement.Rank(r, b) {
			return 1
		}
		return -1
	}).Peer.Name
}

func TestFullNowIsToldFromCanNeverFit(t *testing.T) {
	for _, c := range []struct {
		needs int64
		place task.Placement
		want  string
	}{
		{2, task.Placement{}, "{ }"},
		{3, task.Placement{}, "{insufficient_resources CPU}"},
		{5, task.Placement{}, "{unsatisfiable CPU}"},
		{1, task.Placement{Require: map[string]string{"disk": "ssd", "region": "eu"}}, "{ }"},
		{1, task.Placement{Require: map[string]string{"disk": "hdd"}}, "{unsatisfiable disk=hdd}"},
		{1, task.Placement{Apart: "rack"}, "{unsatisfiable a level named rack}"},
		{1, task.Placement{Node: "n1"}, "{ }"},
		{1, task.Placement{Node: "az-a/n1"}, "{ }"},
		{1, task.Placement{Node: "world/prod/az-a/n1"}, "{ }"},
		{1, task.Placement{Node: "http://n1:7701"}, "{ }"},
		{1, task.Placement{Node: "az-b/n1"}, "{unsatisfiable the node az-b/n1}"},
		{1, task.Placement{Node: "1"}, "{unsatisfiable the node 1}"},
	} {
		r := &placement.Request{Needs: cores(c.needs), Placement: c.place, Path: "prod/az-a", Inherited: map[string]string{"region": "eu"}}
		if got := fmt.Sprint(placement.Filter(r, candidate("n1", 4, 2, 0))); got != c.want {
			t.Errorf("%d cores with %+v: got %s, want %s", c.needs, c.place, got, c.want)
		}
	}
}

func TestStrategies(t *testing.T) {
	spread, pack := &placement.Request{Needs: cores(1)}, &placement.Request{Needs: cores(1), Placement: task.Placement{Strategy: task.Pack}}
	empty, half, full, hot := candidate("empty", 8, 8, 0), candidate("half", 8, 4, 0), candidate("full", 8, 0, 0), candidate("hot", 8, 8, 8)
	got := []string{best(spread, half, empty, full), best(spread, hot, candidate("cool", 8, 7, 0)), best(pack, empty, half, full)}
	if want := []string{"empty", "cool", "half"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestKeysFollowCapacityAndSpillToAStableSecondChoice(t *testing.T) {
	const keys = 4000
	large, a, b := candidate("large", 8, 8, 0), candidate("a", 4, 4, 0), candidate("b", 4, 1, 4)
	onLarge := 0
	for i := range keys {
		r := &placement.Request{Needs: cores(1), Placement: task.Placement{Key: fmt.Sprint(i)}}
		first, spilt := best(r, large, a, b), best(r, candidate("large", 8, 0, 0), b, a)
		if first == "large" {
			onLarge++
		}
		if spilt != best(r, a, b) || (first != "large" && spilt != first) {
			t.Fatalf("key %d goes to %s, and when large is full to %s", i, first, spilt)
		}
	}
	if onLarge < keys*47/100 || onLarge > keys*53/100 {
		t.Errorf("half of the capacity has %d of %d keys", onLarge, keys)
	}
}
