package leaf

import (
	"strconv"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// Rank is what a Launch adds for a rank of a gang.
type Rank struct {
	Index, Size int
	MPI         bool
	// Roster is nil until the rank may start. Till then the runner prepares it, observes it as Held,
	// and waits for a Start.
	Roster *tier.Roster
}

// Start is the effect that lets a rank start, as this Launch now describes it. It may be repeated,
// and means nothing for an attempt that the runner does not have, or has started.
type Start struct{ Launch }

// start tells the runner of a rank's roster, if there is one to tell of.
func (c *Core) start(a *attempt) {
	if c.ledger.Roster(a) != nil && a.Local.Launched && a.Cancel == nil && a.Report.State == task.Pending {
		c.j.Emit(Start{c.describe(a)})
	}
}

// held takes the news that a rank is ready.
func (c *Core) held(a *attempt, run task.Run, hold *tier.Hold) {
	if c.ledger.Roster(a) != nil {
		c.start(a)
		return
	}
	run.State, run.Reason, a.Report.Hold = task.Pending, task.ReasonGathering, hold
	c.ledger.Update(a, run, false)
}

// describeRank adds to the launch of a rank its place in the gang, in the variables that PyTorch reads.
func (c *Core) describeRank(a *attempt, launch *Launch) {
	if a.Work.Round == nil {
		return
	}
	rank, roster := a.Offer.Index, c.ledger.Roster(a)
	launch.Rank = &Rank{Index: rank, Size: a.Work.Count, MPI: a.Work.Round.MPI, Roster: roster}
	if roster == nil {
		return
	}
	env := launch.Env
	env["RANK"], env["WORLD_SIZE"] = strconv.Itoa(rank), strconv.Itoa(a.Work.Count)
	env["MASTER_ADDR"], env["MASTER_PORT"] = roster.Nodes[0].Host, strconv.Itoa(roster.Port)
	for _, node := range roster.Nodes {
		if rank < node.Ranks {
			env["LOCAL_RANK"], env["LOCAL_WORLD_SIZE"] = strconv.Itoa(rank), strconv.Itoa(node.Ranks)
			return
		}
		rank -= node.Ranks
	}
}
