package branch

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/tier"
)

// maxGrants is how many answers to requests with an id are remembered.
const maxGrants = 4096

// grants is the answers to repeat, oldest first.
type grants []*grant

type grant struct {
	Serial uint64     `json:"serial"`
	Key    string     `json:"key"`
	Answer tier.Grant `json:"answer"`
}

func (all *grants) load(boot tier.Boot) error {
	err := journal.Each(boot, grantPrefix, func(_ string, g *grant) { *all = append(*all, g) })
	slices.SortFunc(*all, func(a, b *grant) int { return cmp.Compare(a.Serial, b.Serial) })
	return err
}

// Grow starts nodes, up to the pool's Max. Like any others, they go once they have been idle.
func (c *Core) Grow(r tier.Resize) tier.Grant {
	return c.resize("grow/", r, func() tier.Grant {
		p, most := &c.pool, c.settings.Pool.Max
		has := len(p.machines) - c.count(tier.MachineStopping) + p.Owed
		g := tier.Grant{Granted: max(min(r.Nodes, most-has), 0)}
		if g.Granted < r.Nodes {
			g.Reason = fmt.Sprintf("the pool has %d nodes, and pool.max is %d", has+g.Granted, most)
		}
		p.Owed += g.Granted
		c.savePool()
		c.startOwed()
		return g
	})
}

// Shrink gives nodes back, down to the pool's Min. Each is stopped once its tasks have ended.
func (c *Core) Shrink(r tier.Resize) tier.Grant {
	return c.resize("shrink/", r, func() tier.Grant {
		c.findChildren()
		has, least := c.serving(), c.settings.Pool.Min
		g := tier.Grant{Granted: max(min(r.Nodes, has-least), 0)}
		if g.Granted < r.Nodes {
			g.Reason = fmt.Sprintf("the pool keeps %d nodes, and pool.min is %d", has-g.Granted, least)
		}
		c.dismiss(g.Granted)
		return g
	})
}

// resize decides a request, unless one with its id has been decided before.
func (c *Core) resize(way string, r tier.Resize, decide func() tier.Grant) tier.Grant {
	if !c.hasPool() {
		return tier.Grant{Reason: c.settings.Name + " has no pool.provider"}
	}
	all, key := &c.pool.grants, way+r.ID
	if i := slices.IndexFunc(*all, func(g *grant) bool { return g.Key == key }); i >= 0 {
		return (*all)[i].Answer
	}
	answer := decide()
	// The pool is tended in this turn, so that the summary follows the answer.
	c.pool.nextTend = c.j.Now
	if r.ID == "" {
		return answer
	}
	g := &grant{Serial: c.j.Serial(), Key: key, Answer: answer}
	c.j.Put(grantPrefix+key, g)
	if *all = append(*all, g); len(*all) > maxGrants {
		c.j.Delete(grantPrefix + (*all)[0].Key)
		*all = (*all)[1:]
	}
	return answer
}

// startOwed starts what Grow has granted, as far as the limits allow now.
func (c *Core) startOwed() {
	if c.pool.Owed == 0 {
		return
	}
	for range min(c.pool.Owed, c.mayStart()) {
		c.pool.Owed--
		c.addMachine(true)
	}
}

// serving counts the nodes that take work or are expected to.
func (c *Core) serving() int {
	n := c.pool.Owed
	for _, m := range c.pool.machines {
		if m.serves() {
			n++
		}
	}
	return n
}

// dismiss gives back so many of those that serving counts, starting with the cheapest to lose.
func (c *Core) dismiss(nodes int) {
	if nodes <= 0 {
		return
	}
	p := &c.pool
	unstarted := min(nodes, p.Owed)
	p.Owed -= unstarted
	c.savePool()
	serving := slices.DeleteFunc(slices.Clone(p.machines), func(m *machine) bool { return !m.serves() })
	cost := func(m *machine) int {
		if m.State == tier.MachineBooting {
			return -1
		}
		return m.attempts()
	}
	slices.SortStableFunc(serving, func(a, b *machine) int { return cmp.Or(cmp.Compare(cost(a), cost(b)), cmp.Compare(b.Number, a.Number)) })
	for _, m := range serving[:nodes-unstarted] {
		c.retire(m, true)
	}
}
