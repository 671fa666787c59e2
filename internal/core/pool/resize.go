package pool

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
func (p *Pool) Grow(r tier.Resize) tier.Grant {
	return p.resize("grow/", r, func() tier.Grant {
		most := p.settings.Max
		has := len(p.machines) - p.count(tier.MachineStopping) + p.Owed
		g := tier.Grant{Granted: max(min(r.Nodes, most-has), 0)}
		if g.Granted < r.Nodes {
			g.Reason = fmt.Sprintf("the pool has %d nodes, and pool.max is %d", has+g.Granted, most)
		}
		p.Owed += g.Granted
		p.save()
		p.startOwed()
		return g
	})
}

// Shrink gives nodes back, down to the pool's Min. Each is stopped once its tasks have ended.
func (p *Pool) Shrink(r tier.Resize) tier.Grant {
	return p.resize("shrink/", r, func() tier.Grant {
		p.findChildren()
		has, least := p.serving(), p.settings.Min
		g := tier.Grant{Granted: max(min(r.Nodes, has-least), 0)}
		if g.Granted < r.Nodes {
			g.Reason = fmt.Sprintf("the pool keeps %d nodes, and pool.min is %d", has-g.Granted, least)
		}
		p.dismiss(g.Granted)
		return g
	})
}

// resize decides a request, unless one with its id has been decided before.
func (p *Pool) resize(way string, r tier.Resize, decide func() tier.Grant) tier.Grant {
	if !p.Exists() {
		return tier.Grant{Reason: p.host.Name + " has no pool.provider"}
	}
	all, key := &p.grants, way+r.ID
	if i := slices.IndexFunc(*all, func(g *grant) bool { return g.Key == key }); i >= 0 {
		return (*all)[i].Answer
	}
	answer := decide()
	// The pool is tended in this turn, so that the summary follows the answer.
	p.nextTend = p.j.Now
	if r.ID == "" {
		return answer
	}
	g := &grant{Serial: p.j.Serial(), Key: key, Answer: answer}
	p.j.Put(grantPrefix+key, g)
	if *all = append(*all, g); len(*all) > maxGrants {
		p.j.Delete(grantPrefix + (*all)[0].Key)
		*all = (*all)[1:]
	}
	return answer
}

// startOwed starts what Grow has granted, as far as the limits allow now.
func (p *Pool) startOwed() {
	if p.Owed == 0 {
		return
	}
	for range min(p.Owed, p.mayStart()) {
		p.Owed--
		p.addMachine(true)
	}
}

// serving counts the nodes that take work or are expected to.
func (p *Pool) serving() int {
	n := p.Owed
	for _, m := range p.machines {
		if m.serves() {
			n++
		}
	}
	return n
}

// dismiss gives back so many of those that serving counts, starting with the cheapest to lose.
func (p *Pool) dismiss(nodes int) {
	if nodes <= 0 {
		return
	}
	unstarted := min(nodes, p.Owed)
	p.Owed -= unstarted
	p.save()
	serving := slices.DeleteFunc(slices.Clone(p.machines), func(m *machine) bool { return !m.serves() })
	cost := func(m *machine) int {
		if m.State == tier.MachineBooting {
			return -1
		}
		return m.attempts()
	}
	slices.SortStableFunc(serving, func(a, b *machine) int { return cmp.Or(cmp.Compare(cost(a), cost(b)), cmp.Compare(b.Number, a.Number)) })
	for _, m := range serving[:nodes-unstarted] {
		p.retire(m, true)
	}
}
