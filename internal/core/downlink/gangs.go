package downlink

import (
	"github.com/tasktier/tasktier/internal/core/budget"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// gatheringsID stands where an attempt's id does, and can be none.
const gatheringsID = "/gatherings"

// gangOrder is one of an order's kinds. One of its fields is set.
type gangOrder struct {
	roster     *tier.Roster
	survey     *tier.Survey
	gatherings *[]tier.Gathering
}

// load adds the order to a message, and returns its size.
func (o *gangOrder) load(into *tier.GangOrders) int {
	switch {
	case o.roster != nil:
		into.Rosters = append(into.Rosters, o.roster)
		return budget.Size(o.roster)
	case o.survey != nil:
		into.Surveys = append(into.Surveys, o.survey)
		return budget.Size(o.survey)
	}
	into.Gatherings = o.gatherings
	return budget.Size(o.gatherings)
}

// Start sends a round's roster until that is acknowledged. It must be stored in the same turn, and
// sent again by a rebuilt core for as long as a rank below the child is not known to run.
func (c *Child) Start(roster *tier.Roster) {
	if c.orders[roster.Round] == nil {
		c.replace(&order{id: roster.Round, gang: &gangOrder{roster: roster}})
	}
}

// Survey asks the child a question, which it answers in the light of every order before it. Done,
// with the survey's id, must follow once the answer has come or is no longer awaited.
func (c *Child) Survey(survey *tier.Survey) {
	c.replace(&order{id: survey.ID, gang: &gangOrder{survey: survey}})
}

// Gather replaces the gatherings that the child is told of.
func (c *Child) Gather(gatherings []tier.Gathering) {
	if len(gatherings)+len(c.gatherings) > 0 {
		c.tellGatherings(gatherings)
	}
}

func (c *Child) tellGatherings(gatherings []tier.Gathering) {
	c.gatherings = append([]tier.Gathering{}, gatherings...)
	c.replace(&order{id: gatheringsID, gang: &gangOrder{gatherings: new(c.gatherings)}})
}

// SetAside hides so much of the child's free room, in place of what was hidden before.
func (c *Child) SetAside(amount task.Resources) {
	if !amount.Equal(c.aside) {
		c.aside = amount
		c.refresh()
	}
}

// Regathering reports whether View has yet to reflect the last Gather.
func (c *Child) Regathering() bool { return c.orders[gatheringsID] != nil }
