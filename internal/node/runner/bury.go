package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/tasktier/tasktier/internal/node/peon/proc"
	"github.com/tasktier/tasktier/internal/node/peon/protocol"
	"github.com/tasktier/tasktier/internal/node/roster"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier/leaf"
)

const (
	rebooted = "the node was rebooted"
	// maxRelaunches bounds how often an attempt is given to another peon because its own died first.
	maxRelaunches = 2
)

// bury deals with a peon that has exited or cannot be reached: it makes sure that the peon and its
// task's processes are dead, and only then says what became of the attempt.
func (r *Runner) bury(p *peon) {
	r.mu.Lock()
	p.spent = true
	r.pool.idle = slices.DeleteFunc(r.pool.idle, func(other *peon) bool { return other == p })
	p.hangUp()
	r.mu.Unlock()

	if !r.killAll(p.remains) {
		p.reapLater()
		return
	}
	if p.child != nil {
		_, _ = p.child.Wait()
	}
	record, err := r.sweepUp(p)
	if errors.Is(err, context.Canceled) {
		return
	}
	why := "its peon died" + r.lastWords(p)
	if p.damage != nil {
		why = "its peon's files were damaged"
	} else if p.entry.Boot != r.boot {
		why = rebooted
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.noteDamage(p, err)
	if p.unsettled && err == nil {
		r.claimRecord(p, &record)
	}
	p.buried = true
	delete(r.pool.all, p)
	if p.attempt == nil {
		r.discardPeon(p)
	} else if p.attempt.phase != leaf.Ended {
		r.conclude(p, &record, err == nil, why)
	}
	r.settle(p)
}

// sweepUp ends what a dead peon has left running, and returns its last record.
func (r *Runner) sweepUp(p *peon) (protocol.Record, error) {
	record, err := r.readRecord(p)
	if p.damage != nil || err != nil || record.Phase == protocol.Running {
		mark, _ := strconv.ParseInt(p.name, 16, 64) // every name was made from a mark, or checked
		if !r.killAll(func() []proc.ID { return append(proc.Marked(mark), cgroupMembers(p)...) }) {
			return record, context.Canceled
		}
		// A peon with no entry was alive until now. It may have started an attempt meanwhile, and an end
		// that it has recorded since may be our doing.
		before := record
		if record, err = r.readRecord(p); record.Phase == protocol.Ended && record.FinishedNS != before.FinishedNS {
			record.Phase = protocol.Running
		}
	}
	removeCgroups(p)
	_ = syscall.Unlink(protocol.SpareResult(p.name))
	if record.Attempt != "" {
		// If it is empty, it is the one that the peon kept for its next task.
		_ = syscall.Rmdir(r.layout.Task(record.Attempt))
	}
	return record, err
}

// remains is the peon's own process, while it lives.
func (p *peon) remains() []proc.ID {
	if p.entry.Alive() {
		return []proc.ID{p.entry.Process}
	}
	return nil
}

// killAll kills what find returns, until that is nothing. It reports false if the runner closed first.
func (r *Runner) killAll(find func() []proc.ID) bool {
	for wait := time.Millisecond; ; wait = min(2*wait, time.Second) {
		found := find()
		if len(found) == 0 {
			return true
		}
		for _, id := range found {
			id.Signal(syscall.SIGKILL)
		}
		// Even as the runner closes, what dies promptly is waited for.
		if wait < 256*time.Millisecond {
			time.Sleep(wait)
		} else if !r.pause(wait) {
			return false
		}
	}
}

// conclude answers for the attempt of a peon that is dead.
func (r *Runner) conclude(p *peon, record *protocol.Record, readable bool, why string) {
	a := p.attempt
	switch named := record.Attempt == a.Attempt; {
	case named && record.Phase == protocol.Ended:
		r.hear(p, record)
	case named || !readable || a.ran:
		r.log.Warn("an attempt is lost", "attempt", a.Attempt, "why", why)
		a.unrecorded, r.files.kept[a.Attempt] = !named, true
		r.end(a, task.Run{
			State: task.Fail, Reason: task.ReasonLost, Message: why,
			PID: a.run.PID, StartedAt: a.run.StartedAt, FinishedAt: time.Now(),
		})
	case a.stop != nil:
		r.end(a, task.Run{State: task.Fail, Reason: a.stop.Reason, Message: a.stop.Message, FinishedAt: time.Now()})
	case a.relaunches < maxRelaunches:
		a.relaunches++
		a.peon, p.attempt = nil, nil
		r.discardPeon(p)
		r.enqueue(a)
	default:
		r.decline(a, leaf.Faulted, task.ReasonNodeFault, why+" before it could start, time after time")
	}
}

func (r *Runner) readRecord(p *peon) (protocol.Record, error) {
	path := r.layout.Record(p.name)
	data, err := os.ReadFile(path)
	if err != nil {
		return protocol.Record{}, err
	}
	record, err := protocol.ParseRecord(data)
	if err == nil && record.Phase != protocol.Idle && task.CheckName("attempt", record.Attempt) != nil {
		err = protocol.ErrDamaged
	}
	if err != nil {
		return protocol.Record{}, fmt.Errorf("%s: %w", path, err)
	}
	return record, nil
}

// noteDamage decides what files that cannot be read mean.
func (r *Runner) noteDamage(p *peon, recordErr error) {
	if errors.Is(p.damage, fs.ErrNotExist) {
		// Its master died while making or discarding it, when it held nothing.
		p.damage = nil
		return
	}
	if recordErr == nil {
		return
	}
	if p.unsettled || (p.attempt != nil && p.attempt.phase != leaf.Ended) {
		r.doubt("the node's record of it is damaged or missing")
	}
	if !errors.Is(recordErr, fs.ErrNotExist) {
		p.damage = recordErr
	}
}

// discardPeon removes the directory of a peon that is buried and holds nothing, or sets it aside.
func (r *Runner) discardPeon(p *peon) {
	dir := r.layout.Peon(p.name)
	if p.damage == nil {
		_ = os.Remove(roster.Path(r.layout, p.name))
		_ = os.RemoveAll(dir)
		return
	}
	aside := string(r.layout) + "/damaged"
	_ = os.Mkdir(aside, 0o700)
	if err := os.Rename(dir, aside+"/"+p.name); err != nil {
		r.log.Error("cannot set a damaged file aside", "damage", p.damage, "error", err)
		return
	}
	r.log.Warn("set a damaged file aside; delete it when you have no more use for it", "damage", p.damage, "now_in", aside+"/"+p.name)
}
