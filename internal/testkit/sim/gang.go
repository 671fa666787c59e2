package sim

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/leaf"
)

// heldRank is a rank that a machine prepares, or has ready.
type heldRank struct {
	leaf.Launch
	node  *Daemon
	ready bool
	// released means that it was ordered to end, unstarted.
	released bool
}

// carryRank carries out an effect that concerns a rank which has not started, and reports whether it did.
func (m *Machine) carryRank(effect tier.Effect) bool {
	switch e := effect.(type) {
	case leaf.Launch:
		if e.Rank == nil || e.Rank.Roster != nil || m.Broken {
			return false
		}
		m.prepare(e)
	case leaf.Start:
		if h := m.holds[e.Attempt]; h != nil {
			if h.Launch = e.Launch; h.ready {
				delete(m.holds, e.Attempt)
				m.launch(e.Launch)
			}
		}
	case leaf.Stop:
		h := m.holds[e.Attempt]
		if h == nil {
			return false
		}
		delete(m.holds, e.Attempt)
		h.released = e.Reason == task.ReasonGangFailed && strings.Contains(e.Message, "let go")
		m.observe(e.Attempt, leaf.Ended, task.Run{State: task.Fail, Reason: e.Reason, Message: e.Message})
	case leaf.Adopt:
		// A hold is only in its master's memory.
		delete(m.holds, e.Attempt)
		return false
	default:
		return false
	}
	return true
}

func (m *Machine) prepare(launch leaf.Launch) {
	w, h := m.node.w, &heldRank{Launch: launch, node: m.node}
	m.holds[launch.Attempt] = h
	w.After(w.Between(0, w.Preparation), func() {
		if m.holds[launch.Attempt] != h {
			return
		}
		if h.ready = true; h.Rank.Roster != nil {
			delete(m.holds, launch.Attempt)
			m.launch(h.Launch)
			return
		}
		if w.gangs != nil {
			w.gangs.held[rankOf(h.Env)] = append(w.gangs.held[rankOf(h.Env)], h)
		}
		w.Tell("%s holds %s", m.node.Peer.Name, h.Env["TASK_ID"])
		ready := &tier.Hold{Host: m.node.Peer.Name, Port: 1}
		Do(m.node, func(c *leaf.Core) {
			c.Observe(leaf.Observation{Attempt: launch.Attempt, Phase: leaf.Held, Hold: ready})
		}, nil)
	})
}

// Holds counts the ranks that have room here, and have not started.
func (m *Machine) Holds() int { return len(m.holds) }

// rank is one rank of one generation.
type rank struct{ stage, generation, index string }

func rankOf(env map[string]string) rank {
	id := env["TASK_ID"]
	return rank{id[:strings.LastIndexByte(id, '.')], env["TASK_ATTEMPT"], env["TASK_INDEX"]}
}

// GangChecker holds gangs to their promise, from what the machines did alone.
type GangChecker struct {
	w *World
	// held has every hold that a machine has had ready. rounds has the round of each generation that has started.
	held   map[rank][]*heldRank
	rounds map[rank]string
	// live has the ranks that are fenced.
	live []*Process
}

// CheckGangs has a world's gangs checked from now on.
func CheckGangs(w *World) *GangChecker {
	w.gangs = &GangChecker{w: w, held: map[rank][]*heldRank{}, rounds: map[rank]string{}}
	w.Watchers = append(w.Watchers, w.gangs)
	return w.gangs
}

// Started implements Watcher.
func (c *GangChecker) Started(p *Process) {
	if p.Rank == nil {
		return
	}
	own := rankOf(p.Env)
	generation := rank{own.stage, own.generation, ""}
	if round, begun := c.rounds[generation]; !begun {
		c.rounds[generation] = p.Rank.Roster.Round
		c.checkWhole(p, own)
	} else if round != p.Rank.Roster.Round {
		c.w.Violate("generation %s of %s starts twice", own.generation, own.stage)
	}
	for _, other := range c.live {
		if theirs := rankOf(other.Env); theirs.stage == own.stage && theirs.generation != own.generation {
			c.w.Violate("the fenced gang %s runs as generations %s and %s", own.stage, theirs.generation, own.generation)
		}
	}
	if p.Env["RANK"] != own.index || p.Env["WORLD_SIZE"] != p.Env["TASK_COUNT"] || p.Env["LOCAL_RANK"] == "" {
		c.w.Violate("%s is told the wrong rank: %v", p.Task(), p.Env)
	}
	if !p.Lease.IsZero() {
		c.live = append(c.live, p)
	}
}

// checkWhole looks, when a generation's first rank starts, for a hold of each rank on the node that the roster names.
func (c *GangChecker) checkWhole(p *Process, own rank) {
	index := 0
	for _, node := range p.Rank.Roster.Nodes {
		for range node.Ranks {
			holds := c.held[rank{own.stage, own.generation, strconv.Itoa(index)}]
			if !slices.ContainsFunc(holds, func(h *heldRank) bool { return h.node.Peer.Name == node.Host && !h.released }) {
				c.w.Violate("%s starts, though rank %d was not held", p.Task(), index)
			}
			index++
		}
	}
	if index != p.Rank.Size {
		c.w.Violate("%s starts with %d of its %d ranks", own.stage, index, p.Rank.Size)
	}
}

// Ended implements Watcher.
func (c *GangChecker) Ended(p *Process) {
	if p.Rank != nil {
		c.live = slices.DeleteFunc(c.live, func(other *Process) bool { return other == p })
	}
}

// requestGang has a user submit a job of which one stage is a gang.
func (s *Storm) requestGang() {
	sub := &submission{id: fmt.Sprint("t", len(s.byID)), at: pick(s.World, s.coordinators)}
	sub.job = s.randomJob(sub.id, sub.at)
	s.makeGang(&sub.job.Stages[s.Rand.IntN(len(sub.job.Stages))], sub.at)
	sub.labelForBill()
	s.submissions, s.byID[sub.id] = append(s.submissions, sub), sub
	s.insist(sub)
}

// makeGang turns a storm's stage into a gang that fits the smallest fleet that its coordinator may have.
func (s *Storm) makeGang(stage *task.Stage, at *Daemon) {
	spec := &stage.Task
	stage.Gang = &task.Gang{Within: pick(s.World, []string{"", "", "az", task.ApartNode})}
	stage.MaxParallel, stage.Eager, stage.Speculate, spec.Locks, spec.LockGroup = 0, false, false, nil, ""
	spec.Resources, spec.Command[1] = task.Request(Cores(1)), s.Between(0, 8*time.Second).String()
	most, nodes := 6, 2
	if s.movable != nil && at != s.coordinators[0] {
		// Its tier may be a zone that is left with n0 alone.
		most, nodes = 3, 1
	}
	switch place := spec.Placement; {
	case place != nil && place.Group != "":
		most, stage.Gang.Within = nodes, ""
	case place != nil && place.Key != "":
		spec.Placement = &task.Placement{Strategy: task.Spread}
	case place != nil:
		most = 3
	}
	if stage.Gang.Within == task.ApartNode {
		most = 3
	}
	if stage.Count = new(1 + s.Rand.IntN(most)); s.Chance(0.5) {
		spec.Timeout = task.Duration(s.Between(7*time.Second, 20*time.Second))
	}
}
