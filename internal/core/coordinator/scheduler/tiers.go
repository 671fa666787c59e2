package scheduler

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
	// pending counts its waiting tasks, and as one each owner that has feeds in the queue.
	pending, feeds int
}

func (r *route) admit(more int) error {
	if r.pending+more > r.MaxPending {
		return fmt.Errorf("%w: the route %s has %d waiting, and its max_pending is %d; try again when some have started",
			task.ErrOverloaded, r.Name, r.pending, r.MaxPending)
	}
	return nil
}

// Reload puts new routes and tiers in force. Tasks of a route that has gone keep it as it last was.
func (s *Scheduler) Reload(settings Settings) {
	s.settings = settings
	s.teams.Reload(settings.Teams)
	s.book.Reload(settings.Usage)
	for _, name := range settings.Routes.Names() {
		if s.routes[name] == nil {
			s.routes[name] = &route{}
		}
		s.routes[name].Route = settings.Routes[name]
		s.j.Put(routePrefix+name, &s.routes[name].Route)
	}
	s.reviewQueue()
}

// Routes returns the routes in force, by name.
func (s *Scheduler) Routes() []routes.Route {
	list := []routes.Route{}
	for _, name := range s.settings.Routes.Names() {
		list = append(list, s.settings.Routes[name])
	}
	return list
}

// tiersOf returns the route's tiers that still exist or, if none does, those of the default route.
func (s *Scheduler) tiersOf(r *route) []string {
	gone := func(name string) bool { _, known := s.settings.Tiers[name]; return !known }
	if !slices.ContainsFunc(r.Tiers, gone) {
		return r.Tiers
	}
	if left := slices.DeleteFunc(slices.Clone(r.Tiers), gone); len(left) > 0 {
		return left
	}
	return s.settings.Routes[routes.Default].Tiers
}

func (s *Scheduler) tierNames() []string { return slices.Sorted(maps.Keys(s.settings.Tiers)) }

// child returns the link to a tier, or nil if it has never answered, or is no longer in the settings.
func (s *Scheduler) child(name string) *downlink.Child {
	if _, known := s.settings.Tiers[name]; !known {
		return nil
	}
	return s.children.Child(s.bound[name])
}

// Connected implements tier.Core.
func (s *Scheduler) Connected(peer tier.Peer) error {
	if _, known := s.settings.Tiers[peer.Tier]; peer.Above || !known {
		return errors.New("a coordinator has links only to its tiers")
	}
	for _, name := range s.tierNames() {
		if other := s.child(name); name != peer.Tier && other != nil && other.Peer.ID == peer.ID && other.End.Connected() && other.Peer.Tier == name {
			return fmt.Errorf("the tiers %s and %s are the same tier master; keep one of them", name, peer.Tier)
		}
	}
	if was := s.bound[peer.Tier]; was != peer.ID {
		if was != "" {
			s.j.Warn("the tier %s has a new identity, as after its data was wiped; what it held before is unreachable", peer.Tier)
		}
		s.bound[peer.Tier] = peer.ID
		s.j.Put(boundPrefix+peer.Tier, peer.ID)
	}
	s.children.Connected(peer).Ping(min(pingEvery, s.lostAfter(peer.Tier)/4))
	return nil
}

// Disconnected implements tier.Core.
func (s *Scheduler) Disconnected(id string) { s.children.Disconnected(id) }

// Receive implements tier.Core.
func (s *Scheduler) Receive(from string, m *tier.Message) {
	news := s.children.Receive(from, m)
	for i := range news.Reports {
		if a := s.attempts[news.Reports[i].ID]; a != nil && a.Child == from {
			s.take(a, &news.Reports[i])
		} else if a == nil {
			s.chargeLate(&news.Reports[i])
			if r := &news.Reports[i]; r.State.Final() || r.Unreachable {
				s.noteGone(r.ID)
			}
		}
	}
	s.answers = append(s.answers, news.Answers...)
	if news.Returned {
		s.review(news.Child)
	}
}

func (s *Scheduler) lostAfter(name string) time.Duration {
	return cmp.Or(s.settings.Tiers[name].LostAfter, defaultLostAfter)
}

// WatchTiers notes silence, and lets go of tier masters that no tier's name leads to any more.
func (s *Scheduler) WatchTiers() {
	for _, child := range slices.Clone(s.children.All()) {
		name := ""
		for bound, id := range s.bound {
			if id == child.Peer.ID && s.child(bound) != nil {
				name = max(name, bound)
			}
		}
		if !child.Silence(s.lostAfter(name)) {
			continue
		}
		s.noteAllGone(child.Peer.ID)
		held := s.review(child)
		if s.stale = true; name == "" && held == 0 {
			s.children.Remove(child)
		} else {
			s.j.Warn("the tier %s has been silent for %v; its %d attempts are unreachable", cmp.Or(name, child.Peer.Name), s.lostAfter(name), held)
		}
	}
}

// review reconsiders the tasks that have an attempt on a tier that has gone silent, or come back.
func (s *Scheduler) review(child *downlink.Child) int {
	var held []*Attempt
	for _, a := range s.attempts {
		if a.Child == child.Peer.ID {
			held = append(held, a)
		}
	}
	slices.SortFunc(held, func(a, b *Attempt) int { return cmp.Compare(a.Offer.ID, b.Offer.ID) })
	for _, a := range held {
		if !a.task.Final() {
			s.noteReach(a)
			s.Save(a.task)
			s.reconcile(a.task)
		}
	}
	return len(held)
}

// Children returns the tiers by name. The URLs of the settings go first.
func (s *Scheduler) Children() []tier.Peer {
	var peers []tier.Peer
	for _, name := range s.tierNames() {
		peer := tier.Peer{Name: name}
		if child := s.child(name); child != nil {
			peer = child.Peer
		}
		urls := slices.Clone(s.settings.Tiers[name].URLs)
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
func (s *Scheduler) Tree() tier.Tree {
	own := s.settings
	tree := tier.Tree{Name: own.Name, Kind: tier.Coordinator, URL: own.URL, Version: own.Version, State: tier.Active, Children: []tier.Tree{}}
	for _, name := range s.tierNames() {
		below := tier.Tree{Name: name, State: tier.Unreachable, Message: "it has never answered", Children: []tier.Tree{}}
		if child := s.child(name); child != nil {
			below = child.Tree()
		} else if urls := own.Tiers[name].URLs; len(urls) > 0 {
			below.URL = urls[0]
		}
		below.Tier = name
		tree.Capacity.Total, tree.Capacity.Free = tree.Capacity.Total.Plus(below.Capacity.Total), tree.Capacity.Free.Plus(below.Capacity.Free)
		tree.Nodes, tree.Running, tree.Load = tree.Nodes+below.Nodes, tree.Running+below.Running, tree.Load+below.Load
		tree.Children = append(tree.Children, below)
	}
	return tree
}
