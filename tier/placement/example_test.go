package placement_test

import (
	"fmt"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/placement"
)

// spotRule keeps billing off spot machines, and sends all else to them first.
type spotRule struct{}

func (spotRule) Filter(r *placement.Request, c *placement.Candidate) placement.Verdict {
	// A candidate may be a whole zone, which will do if any of its nodes will.
	if r.Labels["team"] == "billing" && c.Profile.Labels["market=spot"] == c.Profile.Nodes {
		return placement.Verdict{Reason: task.ReasonUnsatisfiable, Lacks: "a node that is not spot"}
	}
	return placement.Verdict{}
}

func (spotRule) Rank(_ *placement.Request, c *placement.Candidate) float64 {
	return 5 * float64(c.Profile.Labels["market=spot"]) / float64(c.Profile.Nodes)
}

// eightCores is a node with so many cores free.
func eightCores(name, label string, freeCores int64) *placement.Candidate {
	total := task.Resources{MilliCPU: 8000}
	return &placement.Candidate{
		Peer: &tier.Peer{Name: name, Kind: tier.Node},
		Summary: tier.Summary{
			Profile: &tier.Profile{State: tier.Active, Nodes: 1, Active: 1, Total: total, Shapes: []task.Resources{total}, Labels: map[string]int{label: 1}},
			Room:    tier.Room{Free: task.Resources{MilliCPU: freeCores * 1000}},
		},
	}
}

// A branch does this with each of its Settings.Rules.
func ExampleRule() {
	var rule placement.Rule = spotRule{}
	candidates := []*placement.Candidate{eightCores("full", "market=spot", 0), eightCores("cheap", "market=spot", 2), eightCores("steady", "market=reserved", 8)}

	for _, team := range []string{"search", "billing"} {
		r := &placement.Request{Needs: task.Resources{MilliCPU: 1000}, Labels: map[string]string{"team": team}}
		best, bestRank := "", 0.0
		for _, c := range candidates {
			if !placement.Filter(r, c).OK() || !rule.Filter(r, c).OK() {
				continue
			}
			if rank := placement.Rank(r, c) + rule.Rank(r, c); best == "" || rank > bestRank {
				best, bestRank = c.Peer.Name, rank
			}
		}
		fmt.Println(team, "runs on", best)
	}
	// Output:
	// search runs on cheap
	// billing runs on steady
}
