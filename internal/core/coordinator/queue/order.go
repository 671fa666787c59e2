package queue

import "slices"

// maxMoves bounds the priorities at which a team is moved when its standing changes. One that waits at
// more has the rest moved by later changes.
const maxMoves = 8

// order keeps the trees. Changes are noted as they come, and sorted in before the next look.
type order[T Item, D any] struct {
	root  *node[T, D]
	teams map[string]*team[T, D]
	// ids numbers the nodes, and turns what is served.
	ids, turns uint64
	dirty      []*Line[T, D]
	moved      []*team[T, D]
}

type team[T Item, D any] struct {
	standing float64
	turn     uint64
	moved    bool
	members  map[string]*member[T, D]
	squads   map[int64]*squad[T, D]
	// rota has the squads, those that were moved longest ago first, and some that are gone.
	rota []*squad[T, D]
}

// member is a user in a team.
type member[T Item, D any] struct {
	name  string
	turn  uint64
	lines int
	// asleep has the lines that are parked and shelved, in the order in which they became so.
	asleep [2][]sleeper[T, D]
	listed [2]bool
}

// squad is a team at one priority.
type squad[T Item, D any] struct {
	team  *team[T, D]
	band  int64
	node  node[T, D]
	lanes map[*member[T, D]]*lane[T, D]
}

// lane is a user at one priority.
type lane[T Item, D any] struct {
	squad  *squad[T, D]
	member *member[T, D]
	node   node[T, D]
	lines  map[*Class[T, D]]*Line[T, D]
}

func (o *order[T, D]) team(name string) *team[T, D] {
	if o.teams == nil {
		o.teams = map[string]*team[T, D]{}
	}
	if o.teams[name] == nil {
		o.teams[name] = &team[T, D]{members: map[string]*member[T, D]{}, squads: map[int64]*squad[T, D]{}}
	}
	return o.teams[name]
}

func (o *order[T, D]) newNode() node[T, D] {
	o.ids++
	return node[T, D]{key: sortKey{id: o.ids}}
}

// SetStanding says how far a team has come toward its share. Of equal priorities, the least goes first.
func (q *Queue[T, D]) SetStanding(name string, standing float64) {
	t := q.team(name)
	if t.standing = standing; !t.moved && len(t.squads) > 0 {
		t.moved, q.moved = true, append(q.moved, t)
	}
}

func (q *Queue[T, D]) lineOf(cl *Class[T, D], teamName, user string) *Line[T, D] {
	t, band := q.team(teamName), cl.Key.band()
	if t.members[user] == nil {
		t.members[user] = &member[T, D]{name: user}
	}
	if t.squads[band] == nil {
		if len(t.rota) > 2*len(t.squads) {
			t.rota = slices.DeleteFunc(t.rota, func(s *squad[T, D]) bool { return len(s.lanes) == 0 })
		}
		t.squads[band] = &squad[T, D]{team: t, band: band, node: q.newNode(), lanes: map[*member[T, D]]*lane[T, D]{}}
		t.rota = append(t.rota, t.squads[band])
	}
	s, m := t.squads[band], t.members[user]
	if s.lanes[m] == nil {
		s.lanes[m] = &lane[T, D]{squad: s, member: m, node: q.newNode(), lines: map[*Class[T, D]]*Line[T, D]{}}
	}
	lane := s.lanes[m]
	if lane.lines[cl] == nil {
		l := &Line[T, D]{Class: cl, lane: lane, state: awake, node: q.newNode(), inClass: len(cl.lines)}
		l.node.line, lane.lines[cl], cl.lines = l, l, append(cl.lines, l)
		m.lines++
		q.lines++
	}
	return lane.lines[cl]
}

func (o *order[T, D]) touch(l *Line[T, D]) {
	if !l.dirty {
		l.dirty, o.dirty = true, append(o.dirty, l)
	}
}

// noteServed sends a line's user, and of teams that stand level its team, to the back.
func (o *order[T, D]) noteServed(l *Line[T, D]) {
	o.turns++
	l.lane.member.turn, l.lane.squad.team.turn = o.turns, o.turns
	o.touch(l)
}

// sort brings the trees up to date, and drops the lines that are empty.
func (q *Queue[T, D]) sort() {
	for _, l := range q.dirty {
		q.sortLine(l)
	}
	for _, t := range q.moved {
		for range min(len(t.rota), maxMoves) {
			if s := t.rota[0]; len(s.lanes) > 0 {
				q.sortSquad(s, false)
				t.rota = append(t.rota, s)
			}
			t.rota = t.rota[1:]
		}
		t.moved = false
	}
	clear(q.dirty)
	q.dirty, q.moved = q.dirty[:0], q.moved[:0]
}

func (q *Queue[T, D]) sortLine(l *Line[T, D]) {
	lane, s, key := l.lane, l.lane.squad, sortKey{}
	if l.dirty = false; l.Head() != nil {
		key.Rank = l.Head().Item.Rank()
	} else {
		q.drop(l)
	}
	l.node.move(&lane.node.inner, key, l.Head() != nil)
	lane.node.move(&s.node.inner, sortKey{Rank: Rank{Serial: lane.member.turn}}, lane.node.inner != nil)
	q.sortSquad(s, true)
}

func (q *Queue[T, D]) sortSquad(s *squad[T, D], changed bool) {
	key := sortKey{band: s.band, standing: s.team.standing, Rank: Rank{Serial: s.team.turn}, id: s.node.key.id}
	if changed || key != s.node.key {
		s.node.move(&q.root, key, s.node.inner != nil)
	}
}

func (q *Queue[T, D]) drop(l *Line[T, D]) {
	cl, lane, s := l.Class, l.lane, l.lane.squad
	last := cl.lines[len(cl.lines)-1]
	cl.lines[l.inClass], last.inClass, cl.lines = last, l.inClass, cl.lines[:len(cl.lines)-1]
	q.CountOffered(cl, 0)
	l.state = dropped
	q.lines--
	if lane.member.lines--; lane.member.lines == 0 {
		lane.member.asleep = [2][]sleeper[T, D]{}
	}
	if delete(lane.lines, cl); len(lane.lines) == 0 {
		delete(s.lanes, lane.member)
	}
	if len(s.lanes) == 0 {
		delete(s.team.squads, s.band)
	}
}
