package queue

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tasktier/tasktier/task"
)

type item struct {
	name string
	age  uint64
}

func (i item) Rank() Rank { return Rank{Serial: i.age} }

type line = Line[item, struct{}]

// desk serves whatever fits its room, and counts what it is asked.
type desk struct {
	Queue[item, struct{}]
	room, ages, asked int64
	// verdict, if set, answers for the lines that it gives another outcome than Served.
	verdict func(*line) Outcome
	served  []string
}

func (d *desk) add(name, team, user string, key Key) {
	cl, _ := d.Class(key)
	cl.Need = Need{Resources: task.Resources{MilliCPU: key.MilliCPU}, Priority: key.Priority}
	d.ages++
	d.Add(cl, team, user, item{name, uint64(d.ages)}, 1, 1)
}

func (d *desk) Fits(n *Need) bool  { d.asked++; return n.MilliCPU <= d.room }
func (d *desk) Suits(l *line) bool { return d.verdict == nil || d.verdict(l) != Unsuited }
func (*desk) Spent() bool          { return false }

func (d *desk) Serve(l *line) Outcome {
	if d.asked++; d.verdict != nil && d.verdict(l) != Served {
		return d.verdict(l)
	}
	if l.Class.Key.MilliCPU > d.room {
		return NoRoom
	}
	d.room, d.served = d.room-l.Class.Key.MilliCPU, append(d.served, l.Head().Item.name)
	d.Remove(l.Head())
	return Served
}

func (d *desk) pass(room int64) []string {
	d.room, d.served, d.asked = room, nil, 0
	d.RoomChanged()
	d.Queue.Serve(d)
	return d.served
}

func expect(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("served %q, want %q", got, want)
	}
}

func TestTheOrderIsPriorityThenTeamThenTurnThenAge(t *testing.T) {
	var d desk
	one := Key{MilliCPU: 1}
	d.SetStanding("rich", 0.9)
	d.add("spare", "poor", "a", Key{MilliCPU: 1, Priority: 9, Spare: true})
	d.add("huge", "poor", "a", Key{MilliCPU: 99})
	d.add("r1", "rich", "r", one)
	d.add("a1", "poor", "a", one)
	d.add("a2", "poor", "a", Key{MilliCPU: 2})
	d.add("a3", "poor", "a", one)
	d.add("b1", "poor", "b", one)
	d.add("urgent", "rich", "r", Key{MilliCPU: 1, Priority: 1})
	expect(t, d.pass(50), "urgent", "a1", "b1", "a2", "a3", "r1", "spare")
}

func TestAPassServesWhatAPlainScanWould(t *testing.T) {
	for seed := range uint64(50) {
		var d desk
		var keys []Key
		r := rand.New(rand.NewPCG(seed, 0))
		for i := range 40 {
			keys = append(keys, Key{MilliCPU: 1 + r.Int64N(30), Priority: r.IntN(3)})
			d.add(fmt.Sprint(i), "t", "u", keys[i])
		}
		for range 20 {
			var want []string
			given := r.Int64N(60)
			for room, priority := given, 2; priority >= 0; priority-- {
				for i, key := range keys {
					if key.Priority == priority && key.MilliCPU <= room {
						room, want, keys[i].Priority = room-key.MilliCPU, append(want, fmt.Sprint(i)), -1
					}
				}
			}
			expect(t, d.pass(given), want...)
		}
	}
}

func TestThousandsOfShapesThatCannotRunCostAPassLittle(t *testing.T) {
	for name, outcome := range map[string]Outcome{"too large": Served, "barred": Barred, "unsuited": Unsuited} {
		var d desk
		for i := range int64(10_000) {
			key := Key{MilliCPU: 1, Memory: 1 + i}
			if outcome == Served {
				key.MilliCPU = 100 + i
			}
			d.add("flood", "a", "a", key)
		}
		d.verdict = func(l *line) Outcome { return map[string]Outcome{"a": outcome}[l.User()] }
		d.pass(10)
		d.add("newcomer", "b", "b", Key{MilliCPU: 1})
		if expect(t, d.pass(10), "newcomer"); d.asked > 300 {
			t.Errorf("%s: a pass asked %d questions", name, d.asked)
		}
		d.verdict = nil
		d.FleetChanged()
		for d.pass(1 << 40); d.Waking(); {
			d.Queue.Serve(&d)
		}
		if len(d.served) != 10_000 || d.Len() != 0 {
			t.Errorf("%s: once they could run, %d were served", name, len(d.served))
		}
	}
}

func TestAPlaceKnowsHowManyAreAhead(t *testing.T) {
	var d desk
	cl, _ := d.Class(Key{})
	many, last := d.Add(cl, "t", "u", item{age: 1}, 2, 10), d.Add(cl, "t", "u", item{age: 2}, 1, 1)
	many.Advance()
	many.SetWeight(2, 9)
	if many.Ahead(3) != 3 || last.Ahead(0) != 9 || cl.Count() != 3 || last.Line.Total() != 10 {
		t.Errorf("%d and %d are ahead, of %d", many.Ahead(3), last.Ahead(0), last.Line.Total())
	}
}
