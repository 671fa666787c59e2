package ledger

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/internal/core/timer"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

const (
	rosterPrefix = "roster/"
	// holdLife is how long ranks are held for an uplink that has gone silent.
	holdLife = time.Minute
)

// round is the live ranks that one uplink has given this tier for one tier.Round.
type round[L any] struct {
	ranks map[*Attempt[L]]bool
	// roster is nil until they may start. Until then, expiry is the next look at the uplink's silence.
	roster *tier.Roster
	expiry *timer.Timer
}

func (r *round[L]) inOrder() []*Attempt[L] {
	return slices.SortedFunc(maps.Keys(r.ranks), func(a, b *Attempt[L]) int { return cmp.Compare(a.Serial, b.Serial) })
}

func (l *Ledger[L]) loadRosters(boot tier.Boot) error {
	l.rounds = map[string]*round[L]{}
	return journal.Each(boot, rosterPrefix, func(key string, roster *tier.Roster) {
		l.rounds[key] = &round[L]{ranks: map[*Attempt[L]]bool{}, roster: roster}
	})
}

func (a *Attempt[L]) roundKey() string { return a.Owner + "/" + a.Work.Round.ID }

// countRank adds an attempt that has become live to its round, if it has one, or takes it out.
func (l *Ledger[L]) countRank(a *Attempt[L], live bool) {
	if a.Work == nil || a.Work.Round == nil {
		return
	}
	key := a.roundKey()
	r := l.rounds[key]
	if r == nil {
		r = &round[L]{ranks: map[*Attempt[L]]bool{}}
		r.expiry = l.j.At(l.j.Now.Add(holdLife), func() { l.expire(r, a.Owner) })
		l.rounds[key] = r
	}
	if r.ranks[a] = true; !live {
		delete(r.ranks, a)
	}
	if len(r.ranks) == 0 {
		r.expiry.Stop()
		delete(l.rounds, key)
		l.j.Delete(rosterPrefix + key)
	}
}

// expire lets go of ranks that only a silent uplink could start.
func (l *Ledger[L]) expire(r *round[L], owner string) {
	if u := l.uplink(owner); u != nil && !r.expiry.Await(u.End.Heard().Add(holdLife)) {
		return
	}
	for _, a := range r.inOrder() {
		l.cancel(a, task.ReasonLost, fmt.Sprintf("its hold expired: %s heard nothing from above for %v", l.settings.Name, task.Duration(holdLife)))
	}
}

// takeRoster stores the order to start a round. One whose ranks have all ended is of no use.
func (l *Ledger[L]) takeRoster(u *uplink[L], roster *tier.Roster) {
	key := u.ID + "/" + roster.Round
	if r := l.rounds[key]; r != nil && r.roster == nil && len(roster.Nodes) > 0 {
		r.roster = roster
		r.expiry.Stop()
		l.j.Put(rosterPrefix+key, roster)
		l.inbox.Started = append(l.inbox.Started, r.inOrder()...)
	}
}

// Roster returns the order to start a live attempt that is a rank, or nil if there is none.
func (l *Ledger[L]) Roster(a *Attempt[L]) *tier.Roster {
	if a.Final() || a.Work.Round == nil {
		return nil
	}
	return l.rounds[a.roundKey()].roster
}
