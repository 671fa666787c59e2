package sim

import (
	"maps"
	"slices"
	"time"
)

// Reparent restarts a tier master below another branch, after so long.
func (d *Daemon) Reparent(parent *Daemon, down time.Duration) {
	d.w.Tell("%s moves below %s", d.Peer.Name, parent.Peer.Name)
	d.Crash(down)
	d.deposed = nil
	old := d.linkTo[d.Parent.Peer.ID]
	old.cut++
	for _, end := range []*Daemon{d, d.Parent} {
		end.links = slices.DeleteFunc(end.links, func(l *Link) bool { return l == old })
		delete(end.linkTo, old.other(end).Peer.ID)
	}
	d.Parent = parent
	d.w.link(parent, d, "")
}

// Wipe restarts the daemon with no records, after so long. A node's machine is a new one too.
func (d *Daemon) Wipe(down time.Duration) {
	d.w.Tell("%s is wiped", d.Peer.Name)
	if d.Machine != nil {
		d.Machine.Reboot(down)
	}
	d.refound(map[string][]byte{}, down)
}

// Snapshot returns a function that restores the daemon as it is now, as --restore does: under a new identity.
func (d *Daemon) Snapshot() (restore func(down time.Duration)) {
	saved := maps.Clone(d.records)
	delete(saved, "id")
	return func(down time.Duration) {
		d.w.Tell("%s is restored from a backup", d.Peer.Name)
		d.refound(maps.Clone(saved), down)
	}
}

func (d *Daemon) refound(records map[string][]byte, down time.Duration) {
	d.Crash(down)
	was := d.Peer.ID
	d.records, d.deposed, d.Peer.ID = records, nil, was+"x"
	for _, l := range d.links {
		other := l.other(d)
		delete(other.linkTo, was)
		other.linkTo[d.Peer.ID] = l
	}
}
