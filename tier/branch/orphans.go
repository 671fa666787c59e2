package branch

import "github.com/tasktier/tasktier/tier"

// Orphans returns what this tier holds for each coordinator or branch that is not linked to it.
func (c *Core) Orphans() []tier.AbsentOwner { return c.ledger.Orphans() }

// EndOrphans ends and forgets the attempts of one such owner, and returns what they were.
func (c *Core) EndOrphans(caller tier.Caller, owner string) ([]tier.AbsentOwner, error) {
	return c.ledger.EndOrphans(caller, owner)
}
