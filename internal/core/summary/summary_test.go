package summary

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

func randomShape(r *rand.Rand) task.Resources {
	return task.Resources{MilliCPU: 1 + r.Int64N(64000), Memory: r.Int64N(1 << 36), Named: map[string]int64{"gpu": r.Int64N(3)}}
}

// A summary may promise too much, but whatever fits a node, now or by preemption, must fit it.
func TestAMergeStaysSmallAndHidesNoRoom(t *testing.T) {
	for seed := range uint64(15) {
		r := rand.New(rand.NewPCG(seed, 0))
		nodes := make([]tier.Room, 1+r.IntN(200))
		var rooms Rooms
		rooms.Reset(len(nodes))
		for round := range 3 * len(nodes) {
			i, free, evictable := round%len(nodes), randomShape(r), randomShape(r)
			nodes[i] = tier.Room{Free: free, Attempts: 1, Preemptible: []tier.Band{{Priority: r.IntN(20), Total: evictable, Largest: free.Plus(evictable)}}}
			if rooms.Set(i, nodes[i]); r.IntN(5) == 0 {
				rooms.Total()
			}
		}
		total := rooms.Total()
		if len(total.Shapes) > maxShapes || len(total.Preemptible) > maxBands || total.Attempts != len(nodes) {
			t.Fatalf("seed %d: %d nodes merge to %+v", seed, len(nodes), total)
		}
		for _, node := range nodes {
			band := node.Preemptible[0]
			if !HasFree(&total, node.Free) || !HasBand(&total, total.Preemptible, band.Largest, band.Priority+1) {
				t.Fatalf("seed %d: %+v hides %+v", seed, total, node)
			}
		}
	}
}

func TestFreeRoomOnTwoNodesIsNoRoomForOneLargeTask(t *testing.T) {
	half := tier.Room{Free: task.Resources{MilliCPU: 1000}}
	if both := Merge(&half, &half); HasFree(&both, task.Resources{MilliCPU: 2000}) {
		t.Errorf("%+v seems to have room", both)
	}
}

func TestAProfileDoesNotGrowWithItsNodesAndKnowsTheirNames(t *testing.T) {
	size := func(nodes int) int {
		r, p := rand.New(rand.NewPCG(1, 0)), &tier.Profile{}
		for i := range nodes {
			shape, name := randomShape(r), fmt.Sprintf("n%05d", i)
			Add(p, &tier.Peer{Name: name, Kind: tier.Node}, &tier.Profile{Nodes: 1, Shapes: []task.Resources{shape}, Labels: map[string]int{"host=" + name: 1}}, true)
			if !MayHaveNode(p, name) || !AnyCovers(p.Shapes, shape) {
				t.Fatalf("%s is hidden", name)
			}
		}
		if Label(p, nil); !p.MoreLabels || (nodes == 100 && MayHaveNode(p, "stranger")) {
			t.Errorf("%d nodes give %+v", nodes, p)
		}
		encoded, _ := json.Marshal(p)
		return len(encoded)
	}
	if few, many := size(100), size(10_000); many > few+few/10 {
		t.Errorf("a profile takes %d bytes for 100 nodes, and %d for 10,000", few, many)
	}
}

// Keys would move, and pinned nodes be hidden, between releases that hash differently.
func TestTheHashNeverChanges(t *testing.T) {
	if got := Hash("part-17", "n1"); got != 0xed01655384a5983b {
		t.Errorf("the hash is %#x", got)
	}
}
