package coordinator

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/core/downlink"
	"github.com/tasktier/tasktier/routes"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

const (
	boundPrefix = "tier/"
	routePrefix = "route/"
	// pingEvery is short, since a coordinator has few links, and an unanswered ping is how it finds
	// out that a tier's leader has died with its machine.
	pingEvery        = 500 * time.Millisecond
	defaultLostAfter = time.Minute
)

// route is a route that is in force, or was, and may still have tasks.
type route struct {
	routes.Route
	// pending counts its waiting tasks. A stage's that were never offered count as one.
	pending int
}

func (r *route) admit(more int) error {
	if r.pending+more > r.MaxPending {
		return fmt.Errorf("%w: the route %s has %d waiting, and its max_pending is %d; try again when some have started",
			task.ErrOverloaded, r.Name, r.pending, r.MaxPending)
	}
	return nil
}

// Reload puts new routes and tiers in force. Tasks of a route that has gone keep it as it last was.
func (c *Core) Reload(settings Settings) {
	c.settings = settings
	for _, name := range settings.Routes.Names() {
		if c.routes[name] == nil {
			c.routes[name] = &route{}
		}
		c.routes[name].Route = settings.Routes[name]
		c.j.Put(routePrefix+name, &c.routes[name].Route)
	}
	for _, cl := range c.sortedClasses() {
		clear(cl.blocks)
		for _, w := range cl.line {
			c.armDeadline(w)
		}
	}
	c.stale = true
}

// Routes returns the routes in force, by name.
func (c *Core) Routes() []routes.Route {
	list := []routes.Route{}
	for _, name := range c.settings.Routes.Names() {
		list = append(list, c.settings.Routes[name])
	}
	return list
}

// tiersOf returns the route's tiers that still exist or, if none does, those of the default route.
func (c *Core) tiersOf(r *route) []string {
	gone := func(name string) bool { _, known := c.settings.Tiers[name]; return !known }
	if !slices.ContainsFunc(r.Tiers, gone) {
		return r.Tiers
	}
	if left := slices.DeleteFunc(slices.Clone(r.Tiers), gone); len(left) > 0 {
		return left
	}
	return c.settings.Routes[routes.Default].Tiers
}

func (c *Core) tierNames() []string { return slices.Sorted(maps.Keys(c.settings.Tiers)) }

// child returns the link to a tier, or nil if it has never answered, or is no longer in the settings.
func (c *Core) child(name string) *downlink.Child {
	if _, known := c.settings.Tiers[name]; !known {
		return nil
	}
	return c.children.Child(c.bound[name])
}

// Connected implements tier.Core.
func (c *Core) Connected(peer tier.Peer) error {
	if _, known := c.settings.Tiers[peer.Tier]; peer.Above || !known {
		return errors.New("a coordinator has links only to its tiers")
	}
	for _, name := range c.tierNames() {
		if other := c.child(name); name != peer.Tier && other != nil && other.Peer.ID == peer.ID && other.End.Connected() && other.Peer.Tier == name {
			return fmt.Errorf("the tiers %s and %s are the same tier master; keep one of them", name, peer.Tier)
		}
	}
	if was := c.bound[peer.Tier]; was != peer.ID {
		if was != "" {
			c.j.Warn("the tier %s has a new identity, as after its data was wiped; what it held before is unreachable", peer.Tier)
		}
		c.bound[peer.Tier] = peer.ID
		c.j.Put(boundPrefix+peer.Tier, peer.ID)
	}
	c.children.Connected(peer).Ping(min(pingEvery, c.lostAfter(peer.Tier)/4))
	return nil
}

// Disconnected implements tier.Core.
func (c *Core) Disconnected(id string) { c.children.Disconnected(id) }

// Receive implements tier.Core.
func (c *Core) Receive(from string, m *tier.Message) {
	news := c.children.Receive(from, m)
	for i := range news.Reports {
		if a := c.attempts[news.Reports[i].ID]; a != nil && a.Child == from {
			c.take(a, &news.Reports[i])
		}
	}
	if news.Returned {
		c.review(news.Child)
	}
}

func (c *Core) lostAfter(name string) time.Duration {
	return cmp.Or(c.settings.Tiers[name].LostAfter, defaultLostAfter)
}

// watchTiers notes silence, and lets go of tier masters that no tier's name leads to any more.
func (c *Core) watchTiers() {
	for _, child := range slices.Clone(c.children.All()) {
		name := ""
		for bound, id := range c.bound {
			if id == child.Peer.ID && c.child(bound) != nil {
				name = max(name, bound)
			}
		}
		if !child.Silence(c.lostAfter(name)) {
			continue
		}
		held := c.review(child)
		if c.stale = true; name == "" && held == 0 {
			c.children.Remove(child)
		} else {
			c.j.Warn("the tier %s has been silent for %v; its %d attempts are unreachable", cmp.Or(name, child.Peer.Name), c.lostAfter(name), held)
		}
	}
}

// review reconsiders the tasks that have an attempt on a tier that has gone silent, or come back.
func (c *Core) review(child *downlink.Child) int {
	var held []*attempt
	for _, a := range c.attempts {
		if a.Child == child.Peer.ID {
			held = append(held, a)
		}
	}
	slices.SortFunc(held, func(a, b *attempt) int { return cmp.Compare(a.Offer.ID, b.Offer.ID) })
	for _, a := range held {
		if !a.entry.final() {
			c.save(a.entry)
			c.reconcile(a.entry)
		}
	}
	return len(held)
}

// Children returns the tiers by name. The URLs of the settings go first.
func (c *Core) Children() []tier.Peer {
	var peers []tier.Peer
	for _, name := range c.tierNames() {
		peer := tier.Peer{Name: name}
		if child := c.child(name); child != nil {
			peer = child.Peer
		}
		urls := slices.Clone(c.settings.Tiers[name].URLs)
		if len(peer.URLs) > 0 {
			if leader := slices.Index(urls, peer.URLs[0]); leader > 0 {
				urls[0], urls[leader] = urls[leader], urls[0]
			}
		}
		for _, url := range peer.URLs {
			if !slices.Contains(urls, url) {
				urls = append(urls, url)
			}
		}
		peer.Tier, peer.URLs = name, urls
		peers = append(peers, peer)
	}
	return peers
}

// Tree describes the coordinator and its tiers.
func (c *Core) Tree() tier.Tree {
	s := c.settings
	tree := tier.Tree{Name: s.Name, Kind: tier.Coordinator, URL: s.URL, Version: s.Version, State: tier.Active, Children: []tier.Tree{}}
	for _, name := range c.tierNames() {
		below := tier.Tree{Name: name, State: tier.Unreachable, Message: "it has never answered", Children: []tier.Tree{}}
		if child := c.child(name); child != nil {
			below = child.Tree()
		} else if urls := s.Tiers[name].URLs; len(urls) > 0 {
			below.URL = urls[0]
		}
		below.Tier = name
		tree.Capacity.Total, tree.Capacity.Free = tree.Capacity.Total.Plus(below.Capacity.Total), tree.Capacity.Free.Plus(below.Capacity.Free)
		tree.Nodes, tree.Running, tree.Load = tree.Nodes+below.Nodes, tree.Running+below.Running, tree.Load+below.Load
		tree.Children = append(tree.Children, below)
	}
	return tree
}
