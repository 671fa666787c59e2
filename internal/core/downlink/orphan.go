package downlink

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/tier"
)

const (
	orphanPrefix = "orphan/"
	// Past maxOrphans, the oldest tenth is dropped: their children have been gone the longest.
	maxOrphans = 500_000
)

// orphan is the stored order to end an attempt that the parent has given up on.
type orphan struct {
	Serial uint64      `json:"serial"`
	Child  string      `json:"child"`
	Cancel tier.Cancel `json:"cancel"`
	Fenced bool        `json:"fenced,omitempty"`
}

// orphans is by child, then attempt. They outlive the child's own record.
type orphans struct {
	byChild map[string]map[string]*orphan
	count   int
}

func (all *orphans) load(boot tier.Boot) error {
	all.byChild = map[string]map[string]*orphan{}
	return journal.Each(boot, orphanPrefix, func(_ string, o *orphan) { all.index(o) })
}

func (all *orphans) index(o *orphan) {
	if all.byChild[o.Child] == nil {
		all.byChild[o.Child] = map[string]*orphan{}
	}
	all.byChild[o.Child][o.Cancel.ID] = o
	all.count++
}

func byAge(a, b *orphan) int { return cmp.Compare(a.Serial, b.Serial) }

func (all *orphans) of(child string) []*orphan {
	return slices.SortedFunc(maps.Values(all.byChild[child]), byAge)
}

func (all *orphans) add(s *Set, o *orphan) {
	o.Serial = s.j.Serial()
	all.index(o)
	s.j.Put(orphanPrefix+o.Child+"/"+o.Cancel.ID, o)
	if all.count <= maxOrphans {
		return
	}
	var every []*orphan
	for _, ofChild := range all.byChild {
		every = slices.AppendSeq(every, maps.Values(ofChild))
	}
	slices.SortFunc(every, byAge)
	for _, old := range every[:maxOrphans/10] {
		all.remove(s, old.Child, old.Cancel.ID)
	}
	s.j.Warn("dropped the %d oldest orders to end attempts on children that never came back", maxOrphans/10)
}

func (all *orphans) remove(s *Set, child, attempt string) {
	if all.byChild[child][attempt] == nil {
		return
	}
	delete(all.byChild[child], attempt)
	if all.count--; len(all.byChild[child]) == 0 {
		delete(all.byChild, child)
	}
	s.j.Delete(orphanPrefix + child + "/" + attempt)
}
