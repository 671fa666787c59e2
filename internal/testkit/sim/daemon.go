package sim

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/internal/core/turn"
	"github.com/tasktier/tasktier/tier"
)

// turnDelay is how long a call waits for its turn, so that calls that come together share one.
const turnDelay = 100 * time.Microsecond

// Daemon is a coordinator or a tier master with its store. Its replicas are not modelled one by
// one: a change of leader is a new core on the same records, while the old one lingers.
type Daemon struct {
	Peer   tier.Peer
	Parent *Daemon
	// Rate is the speed of its clock.
	Rate float64
	// Format is the newest format of records that all its replicas read.
	Format int
	// DiskFull fails every commit.
	DiskFull bool
	// Carry, if set, is given the effects that the simulator does not know.
	Carry func(tier.Effect)
	// Machine is set for a node.
	Machine *Machine

	w       *World
	build   func(tier.Boot) (tier.Core, error)
	offset  time.Duration
	records map[string][]byte
	// leader is nil while the daemon is down. Deposed, if set, still thinks that it leads.
	leader, deposed *incarnation
	pausedUntil     time.Duration
	stopped         bool
	links           []*Link
	linkTo          map[string]*Link
}

// incarnation is one core, and the calls that wait for its next turn.
type incarnation struct {
	core  tier.Core
	calls []turn.Call[tier.Core]
	// due is when its next turn is, if scheduled.
	due       time.Duration
	scheduled bool
	led       bool
}

func (w *World) add(peer tier.Peer, build func(tier.Boot) (tier.Core, error)) *Daemon {
	peer.Capabilities = w.Capabilities
	peer.ID, peer.URLs = fmt.Sprintf("d%d", len(w.Daemons)), []string{"http://" + peer.Name}
	d := &Daemon{Peer: peer, Rate: 1, Format: journal.NewestFormat, w: w, build: build, records: map[string][]byte{}, linkTo: map[string]*Link{}}
	if w.Weather.Drift > 0 {
		d.Rate, d.offset = 1+w.Weather.Drift*(2*w.Rand.Float64()-1), w.Between(-time.Hour, time.Hour)
	}
	w.Daemons = append(w.Daemons, d)
	w.After(0, d.Start)
	return d
}

// Clock is what the daemon takes the time for.
func (d *Daemon) Clock() time.Time {
	return epoch.Add(d.offset + time.Duration(float64(d.w.Now)*d.Rate))
}

// until is how much true time passes before the daemon's clock shows t.
func (d *Daemon) until(t time.Time) time.Duration {
	return time.Duration(float64(min(t.Sub(d.Clock()), 1e5*time.Hour))/d.Rate) + time.Microsecond
}

// Core returns the leading core, which must only be read, or nil.
func (d *Daemon) Core() tier.Core {
	if d.leader == nil || !d.leader.led {
		return nil
	}
	return d.leader.core
}

// Records returns how many records are stored.
func (d *Daemon) Records() int { return len(d.records) }

// Start builds a core from the stored records, unless there is one.
func (d *Daemon) Start() {
	if d.leader != nil || d.stopped {
		return
	}
	boot := tier.Boot{Now: d.Clock(), Seed: d.Peer.ID, Format: d.Format}
	for _, key := range slices.Sorted(maps.Keys(d.records)) {
		boot.Records = append(boot.Records, tier.Record{Key: key, Value: d.records[key]})
	}
	core, err := d.build(boot)
	if err != nil {
		d.w.Violate("%s cannot start: %v", d.Peer.Name, err)
		return
	}
	d.leader = &incarnation{core: core}
	d.schedule(d.leader, 0)
}

// Crash kills the daemon, and starts it again after so long. A node's processes run on.
func (d *Daemon) Crash(down time.Duration) {
	d.w.Tell("%s crashes", d.Peer.Name)
	d.leader = nil
	for _, l := range d.links {
		l.drop(d)
	}
	d.w.After(down, d.Start)
}

// Stop kills the daemon for good.
func (d *Daemon) Stop() {
	d.stopped = true
	d.Crash(0)
}

// Depose elects a new leader after so long, and does not tell the old one.
func (d *Daemon) Depose(election time.Duration) {
	if d.Core() == nil {
		return
	}
	d.w.Tell("%s loses its leader", d.Peer.Name)
	old := d.leader
	d.leader, d.deposed = nil, old
	d.w.After(election, d.Start)
	d.w.After(election+d.w.Between(0, 20*time.Second), func() {
		if d.deposed == old {
			d.deposed = nil
		}
	})
}

// Pause freezes the daemon for so long.
func (d *Daemon) Pause(length time.Duration) {
	d.w.Tell("%s pauses for %v", d.Peer.Name, length)
	d.pausedUntil = max(d.pausedUntil, d.w.Now+length)
}

// Backup returns a function that puts the store back as it is now. The daemon must be down by then.
func (d *Daemon) Backup() (restore func()) {
	saved := maps.Clone(d.records)
	return func() { d.records = saved }
}

// Do runs f in the leader's next turn, and then committed, if that turn is known to be committed.
// It reports whether there is a leader.
func Do[C tier.Core](d *Daemon, f func(C), committed func()) bool {
	call := turn.Call[tier.Core]{Before: func(core tier.Core) { f(core.(C)) }}
	if committed != nil {
		call.After = func(tier.Core) { committed() }
	}
	return d.post(d.leader, call)
}

func (d *Daemon) post(in *incarnation, c turn.Call[tier.Core]) bool {
	if in != nil {
		in.calls = append(in.calls, c)
		d.schedule(in, turnDelay)
	}
	return in != nil
}

func (d *Daemon) schedule(in *incarnation, delay time.Duration) {
	due := max(d.w.Now+max(delay, 0), d.pausedUntil)
	if in.scheduled && in.due <= due {
		return
	}
	in.due, in.scheduled = due, true
	d.w.After(due-d.w.Now, func() {
		if !in.scheduled || in.due != due || (in != d.leader && in != d.deposed) {
			return
		}
		if in.scheduled = false; d.w.Now < d.pausedUntil {
			d.schedule(in, 0)
			return
		}
		d.takeTurn(in)
	})
}

func (d *Daemon) takeTurn(in *incarnation) {
	calls := in.calls
	in.calls = nil
	d.w.Tally.Turns++
	taken, wake, err := turn.Take(in.core, d.Clock(), calls, &turn.Host{
		Format:    func() int { return d.Format },
		Commit:    func(records []tier.Record) error { return d.commit(in, records) },
		Committed: func() { d.announce(in) },
		Carry:     d.carry,
	})
	switch {
	case errors.Is(err, turn.ErrHalted):
		d.w.Violate("%s halts: %s", d.Peer.Name, strings.TrimPrefix(err.Error(), turn.ErrHalted.Error()+": "))
		d.Stop()
	case err == nil && taken < len(calls):
		in.calls = slices.Concat(calls[taken:], in.calls)
		d.schedule(in, turnDelay)
	case err == nil && !wake.IsZero():
		d.schedule(in, max(d.until(wake), turnDelay))
	}
}

// announce has links made to a core that has committed for the first time.
func (d *Daemon) announce(in *incarnation) {
	if !in.led {
		in.led = true
		for _, l := range d.links {
			l.redial()
		}
	}
}

var errUnconfirmed = errors.New("the commit was not confirmed")

// commit stores a turn's records. One that fails may have stored them too.
func (d *Daemon) commit(in *incarnation, records []tier.Record) error {
	if in != d.leader {
		d.deposed = nil
		return errUnconfirmed
	}
	if d.DiskFull {
		d.Crash(time.Second)
		return errUnconfirmed
	}
	d.w.Tally.Commits++
	d.checkCommit(records)
	fails := d.w.Chance(d.w.Weather.CommitFailure)
	if !d.w.Large && (!fails || d.w.Chance(0.5)) {
		for _, r := range records {
			if r.Value == nil {
				delete(d.records, r.Key)
			} else {
				d.records[r.Key] = r.Value
			}
		}
	}
	if fails {
		d.Crash(d.w.Between(0, 100*time.Millisecond))
		return errUnconfirmed
	}
	return nil
}

func (d *Daemon) carry(effect tier.Effect) {
	switch e := effect.(type) {
	case tier.Send:
		if l := d.linkTo[e.To]; l != nil {
			l.send(d, e.Message)
		}
	case tier.Hangup:
		if l := d.linkTo[e.Peer]; l != nil {
			l.drop(d)
			l.redial()
		}
	case tier.Warning:
		d.w.Tell("%s warns: %s", d.Peer.Name, e.Message)
	case tier.Notify:
		d.w.Tell("%s notifies: %s is %s", d.Peer.Name, e.Status.ID, e.Status.State)
		if d.w.Post != nil {
			d.w.Post(d, e)
			return
		}
		Do(d, func(c notifier) { c.Notified(e.Key, !d.w.Chance(d.w.Weather.Loss)) }, nil)
	default:
		if (d.Machine == nil || !d.Machine.carry(effect)) && d.Carry != nil {
			d.Carry(effect)
		}
	}
}

type notifier interface {
	tier.Core
	Notified(key string, delivered bool)
}
