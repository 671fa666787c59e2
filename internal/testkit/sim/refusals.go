package sim

import (
	"slices"
	"strings"
)

// refusals holds tier masters to their word that an attempt never started below them, and never
// will. Owners rely on it when they offer the task again at no cost.
type refusals struct {
	by      map[string][]refuser
	started map[string]*Process
	// asked has the offers. A restored branch repeats refusals of its former identity, which answer none.
	asked map[offerTo]bool
}

type offerTo struct{ attempt, identity string }

// refuser is a daemon, and the identity in which it gave its word. One that is wiped is not held to it.
type refuser struct {
	*Daemon
	id string
	// to is who was refused, and toID its identity then. The attempt may rightly come again by another way,
	// after a change of parent, or from a parent that was restored.
	to   *Daemon
	toID string
}

func newRefusals() refusals {
	return refusals{by: map[string][]refuser{}, started: map[string]*Process{}, asked: map[offerTo]bool{}}
}

func (w *World) noteRefusal(by, to *Daemon, attempt string) {
	if w.refusals.asked[offerTo{attempt, by.Peer.ID}] {
		w.refusals.by[attempt] = append(w.refusals.by[attempt], refuser{by, by.Peer.ID, to, to.Peer.ID})
		w.checkRefusals(attempt)
	}
}

func (w *World) noteStart(p *Process) {
	if !w.Large {
		w.refusals.started[p.Attempt] = p
		w.checkRefusals(p.Attempt)
	}
}

func (w *World) checkRefusals(attempt string) {
	p := w.refusals.started[attempt]
	if p == nil {
		return
	}
	for _, by := range w.refusals.by[attempt] {
		// The path is of the tree as it was when the attempt came down.
		path := strings.Split(p.Env["TASK_PATH"], "/")
		at := slices.Index(path, by.Peer.Name)
		if by.id == by.Peer.ID && by.toID == by.to.Peer.ID && (at == 0 || (at > 0 && path[at-1] == by.to.Peer.Name)) {
			w.Violate("%s has refused an attempt of %s that starts on %s", by.Peer.Name, p.Task(), p.Node.Peer.Name)
		}
	}
}
