package peon

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/tasktier/tasktier/internal/node/peon/proc"
)

// end begins to end the attempt's whole tree: SIGTERM now, and SIGKILL after its grace.
func (p *peon) end(now int64, reason, message string) {
	a := &p.attempt
	if a.killAt != never {
		return
	}
	p.blame(reason, message)
	a.killAt = after(now, p.launch.GraceNS)
	a.lookAt = min(now+lookEvery, a.killAt)
	tree := p.tree()
	// One signal to the group also reaches a child that is being forked this instant.
	a.signalGroup(unix.SIGTERM)
	a.signalGroup(unix.SIGCONT)
	for _, member := range tree {
		a.ask(member, member.Group == a.pid)
	}
}

// look follows up on an attempt that is ending.
func (p *peon) look(now int64) {
	a := &p.attempt
	a.lookAt = now + lookEvery
	switch {
	case now >= a.killAt:
		p.noteKilled()
		a.signalGroup(unix.SIGKILL)
		p.cgroups.kill()
		for _, member := range p.tree() {
			member.Signal(unix.SIGKILL)
		}
	case a.killAt != never:
		a.lookAt = min(now+5*lookEvery, a.killAt)
		// An orphan that slipped past the first SIGTERM gets its own. A new child of a live process
		// does not: it may be that process's way of cleaning up.
		for _, member := range p.tree() {
			if (member.Parent == unix.Getpid() || member.Parent == a.container.init) && !slices.Contains(a.asked, member.ID) {
				a.ask(member, false)
			}
		}
	}
}

func (p *peon) tree() []proc.Process {
	tree := proc.Descendants(unix.Getpid())
	p.heap.note(1024 * (1 + len(tree)))
	return tree
}

// ask has a process end. SIGCONT lets one that is stopped act on it.
func (a *attempt) ask(member proc.Process, signalled bool) {
	a.asked = append(a.asked, member.ID)
	if !signalled {
		member.Signal(unix.SIGTERM)
		member.Signal(unix.SIGCONT)
	}
}

// signalGroup is safe only until the task's process is reaped: till then nobody else can have its number.
func (a *attempt) signalGroup(sig unix.Signal) {
	if a.pid != 0 && !a.container.used {
		_ = unix.Kill(-a.pid, sig)
	}
}
