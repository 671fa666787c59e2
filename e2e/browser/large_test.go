//go:build browser

package browser

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/tasktier/tasktier/internal/api/ui"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// grower makes trees whose nodes are numbered from 1. Node 1234 is unreachable, and 77 and 2500 draining.
type grower struct {
	random *rand.Rand
	nodes  int
}

// grow returns a tier with fanOut[0] children, each of which has fanOut[1], and so on.
func (g *grower) grow(name string, busy float64, fanOut ...int) tier.Tree {
	if len(fanOut) == 0 {
		return g.node(busy)
	}
	branch := tier.Tree{Name: name, Kind: tier.Branch, State: tier.Active}
	for i := range fanOut[0] {
		below := busy
		if len(fanOut) > 1 {
			below += g.random.NormFloat64() / 6
		}
		child := g.grow(fmt.Sprintf("%s-%d", []string{"", "", "rack", "zone"}[len(fanOut)], i+1), below, fanOut[1:]...)
		branch.Capacity = tier.Capacity{Total: branch.Capacity.Total.Plus(child.Capacity.Total), Free: branch.Capacity.Free.Plus(child.Capacity.Free)}
		branch.Nodes, branch.Running, branch.Children = branch.Nodes+child.Nodes, branch.Running+child.Running, append(branch.Children, child)
	}
	return branch
}

func (g *grower) node(busy float64) tier.Tree {
	g.nodes++
	used := min(max(int64(32*(busy+g.random.NormFloat64()/6)), 0), 32)
	node := tier.Tree{Name: fmt.Sprintf("n%d", g.nodes), Kind: tier.Node, State: tier.Active, Nodes: 1, Running: int(used), Capacity: tier.Capacity{
		Total: task.Resources{MilliCPU: 32_000, Memory: 128 << 30}, Free: task.Resources{MilliCPU: (32 - used) * 1000, Memory: (128 - 3*used) << 30},
	}}
	switch g.nodes {
	case 1234:
		node.State, node.Message = tier.Unreachable, markup
	case 77, 2500:
		node.State = tier.Draining
	}
	return node
}

// serveTree stands in for a branch with more nodes than one machine can run.
func serveTree(t *testing.T, tree tier.Tree) string {
	mux := http.NewServeMux()
	mux.Handle(ui.Prefix, ui.Handler())
	mux.HandleFunc("/v1/tree", func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(tree) })
	mux.HandleFunc("/v1/status", func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(tier.Identity{Name: tree.Name, Kind: tree.Kind, Version: "test", User: "viewer", Role: "read"})
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL
}

func TestFiveThousandNodes(t *testing.T) {
	t.Parallel()
	for name, fanOut := range map[string][]int{"flat": {5000}, "racks": {125, 40}, "zones": {5, 25, 40}} {
		t.Run(name, func(t *testing.T) {
			g := grower{random: rand.New(rand.NewPCG(1, 2))}
			b := newTab(t, serveTree(t, g.grow("prod", 0.55, fanOut...)))
			b.open("tree#token=any")
			b.count(".nodes a", 5000)
			b.count(".nodes .draining", 2)
			b.see(".figure", "5,0003 not active")
			b.settled()
			b.await("document.querySelector('.treemap').offsetHeight < 3 * innerHeight")
			b.await("[...document.querySelectorAll('.nodes a')].every(a => a.offsetWidth >= 8 && a.tabIndex < 0)")
			b.see("tbody tr:nth-child(-n+3)", "n77", "n1234", "n2500")
			b.count("tbody tr", 25)
			b.picture("large-" + name)

			b.fill("q", "n4999\r")
			b.count("tbody tr", 1)
			b.click(".nodes .unreachable", "")
			b.see("h1", "n1234")
			b.see(".notice", markup)
		})
	}
}
