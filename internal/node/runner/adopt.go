package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/tasktier/tasktier/internal/node/peon/proc"
	"github.com/tasktier/tasktier/internal/node/peon/protocol"
	"github.com/tasktier/tasktier/internal/node/roster"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier/leaf"
)

// adoption is what the runner knows of attempts that it did not launch.
//
// A peon writes its record before it forks. So an attempt never started if every earlier peon has
// either greeted or died, no record names it, and no record can have gone missing. Records are not
// synced, so that last holds only within one boot. The boot file names the boot for which it holds;
// it is rewritten only once the core has committed every loss that the doubt caused.
type adoption struct {
	// unsettled counts the peons of which it is not yet known what they hold.
	unsettled int
	// progress is closed, and replaced, whenever that count falls.
	progress chan struct{}
	// doubt, unless empty, says why a record may be missing.
	doubt string
	swept bool
}

func (r *Runner) bootFile() string { return string(r.layout) + "/boot" }

// findPeons lists an earlier master's peons. It changes nothing, so that a newer format is refused untouched.
func (r *Runner) findPeons() (found []*peon, err error) {
	if boot, _ := os.ReadFile(r.bootFile()); len(boot) == 0 {
		r.adoption.doubt = "the node's record of it is missing"
	} else if string(boot) != r.boot {
		r.adoption.doubt = rebooted
	}
	dirs, err := os.ReadDir(r.layout.Peons())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("data.dir: %w", err)
	}
	for _, dir := range dirs {
		if mark, err := strconv.ParseInt(dir.Name(), 16, 64); err != nil || mark < leastMark || !dir.IsDir() {
			r.log.Warn("ignoring what is not a peon's directory", "path", r.layout.Peon(dir.Name()))
			continue
		}
		// It may be of an older release, or have older settings, so it gets no further attempt.
		p := &peon{name: dir.Name(), spent: true, unsettled: true}
		p.entry, p.damage = roster.Read(r.layout, p.name)
		if errors.Is(p.damage, roster.ErrNewer) {
			return nil, p.damage
		}
		if err := r.checkOwn(p); err != nil {
			return nil, err
		}
		found = append(found, p)
	}
	return found, nil
}

// checkOwn refuses a peon that works in another directory. This one is then a copy, whose master
// could not reach the peon, and so would end it.
func (r *Runner) checkOwn(p *peon) error {
	args := strings.Split(string(proc.ReadFile(fmt.Sprintf("/proc/%d/cmdline", p.entry.Process.PID), nil)), "\x00")
	if len(args) < 2 || !p.entry.Alive() {
		return nil
	}
	theirs, theirErr := os.Stat(args[1])
	ours, ourErr := os.Stat(string(r.layout))
	if theirErr != nil || ourErr != nil || os.SameFile(theirs, ours) {
		return nil
	}
	return fmt.Errorf("data.dir %s is a copy of %s, whose tasks still run; give this node an empty directory", r.config.DataDir, filepath.Dir(args[1]))
}

func (r *Runner) adoptPeons(found []*peon) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.adoption.unsettled, r.adoption.progress = len(found), make(chan struct{})
	if len(found) == 0 {
		r.discardStale()
	}
	for _, p := range found {
		if r.pool.all[p] = true; p.damage != nil {
			p.entry.Cgroups = r.setup.Cgroups // the best guess
		}
		r.workers.Go(func() {
			if err := r.greet(p); err == nil {
				r.serve(p)
			} else if r.ctx.Err() == nil && !errors.Is(err, net.ErrClosed) {
				r.bury(p)
			}
		})
	}
}

// greet connects to an earlier master's peon and learns what it holds.
func (r *Runner) greet(p *peon) error {
	if err := r.reconnect(p); err != nil {
		return err
	}
	_ = p.conn.SetReadDeadline(time.Now().Add(r.config.greetPatience))
	record, err := p.receive()
	_ = p.conn.SetReadDeadline(time.Time{})
	if errors.Is(err, os.ErrDeadlineExceeded) {
		// It is frozen. If it runs a task it cannot have been sent another, so its file tells all and
		// the task is spared. Otherwise a launch may lie in its socket, and only its death settles that.
		if onDisk, readErr := r.readRecord(p); readErr == nil && onDisk.Phase == protocol.Running {
			record, err = onDisk, nil
		}
	}
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	p.greeted = true
	r.claimRecord(p, &record)
	r.hear(p, &record)
	if a := p.attempt; a == nil {
		r.retire(p)
	} else if a.phase == leaf.Running {
		a.sendLease()
		r.sendStop(a)
	}
	r.settle(p)
	return nil
}

// reconnect gives up only on a peon that can never be reached, since that costs its task its life.
func (r *Runner) reconnect(p *peon) error {
	for p.entry.Alive() {
		conn, err := r.dial(p)
		if err == nil {
			r.mu.Lock()
			defer r.mu.Unlock()
			if p.connect(conn); r.closed {
				p.hangUp()
			}
			return nil
		}
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
			return err
		}
		r.log.Warn("cannot reach a peon yet", "pid", p.entry.Process.PID, "error", err)
		if !r.pause(time.Second) {
			return r.ctx.Err()
		}
	}
	return os.ErrProcessDone
}

// claimRecord ties an earlier master's peon to the attempt that its record names.
func (r *Runner) claimRecord(p *peon, record *protocol.Record) {
	if record.Phase == protocol.Idle {
		return
	}
	a := r.attempts[record.Attempt]
	if a == nil {
		a = r.add(leaf.Launch{Attempt: record.Attempt})
		a.stray = r.adoption.swept
		stopIfSetup(a)
	} else if a.peon != nil || a.phase != 0 || r.pool.holds(a) {
		return
	}
	a.peon, p.attempt = p, a
	r.files.kept[a.Attempt] = true
	if record.Phase == protocol.Running {
		for _, number := range record.Ports {
			a.ports = append(a.ports, keepPort(int(number)))
		}
	}
}

// settle counts a peon as known. With the last of them, what no peon holds can be answered.
func (r *Runner) settle(p *peon) {
	if !p.unsettled {
		return
	}
	p.unsettled = false
	close(r.adoption.progress)
	r.adoption.progress = make(chan struct{})
	if r.adoption.unsettled--; r.adoption.unsettled > 0 {
		return
	}
	r.discardStale()
	for _, a := range r.attempts {
		if a.peon == nil && a.phase == 0 && a.preparation == nil && !r.pool.holds(a) {
			r.answerUnheld(a)
		}
	}
	r.wakeChores()
}

// awaitAdoption returns once it is known what became of an attempt, if an earlier master launched it.
func (r *Runner) awaitAdoption(ctx context.Context, id string) error {
	for {
		r.mu.Lock()
		a, progress := r.attempts[id], r.adoption.progress
		sought := r.adoption.unsettled > 0 && a != nil && a.inherited && a.phase == 0
		r.mu.Unlock()
		if !sought {
			return nil
		}
		select {
		case <-progress:
		case <-ctx.Done():
			return ctx.Err()
		case <-r.ctx.Done():
			return errStopping
		}
	}
}

func (r *Runner) answerUnheld(a *attempt) {
	if !a.ran && r.adoption.doubt == "" && !r.files.kept[a.Attempt] {
		r.decline(a, leaf.NeverStarted, "", "")
		return
	}
	a.unrecorded = true
	message := cmp.Or(r.adoption.doubt, "the node has no record of how it ended")
	r.end(a, task.Run{State: task.Fail, Reason: task.ReasonLost, Message: message, FinishedAt: time.Now()})
}

// Adopt implements runner.Runner.
func (r *Runner) Adopt(adopt leaf.Adopt) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return
	}
	a, known := r.attempts[adopt.Attempt]
	if !known {
		a = r.add(adopt.Launch)
	}
	if !a.claimed {
		a.Launch, a.inherited = adopt.Launch, true
		a.Lease = time.Time{} // the peon's own holds, until a Renew
	}
	a.claimed, a.adopted, a.stray, a.ran = true, true, false, a.ran || adopt.Started
	switch {
	case a.phase == leaf.Running:
		r.showRunning(a)
	case !known && r.adoption.unsettled == 0:
		r.answerUnheld(a)
	default:
		r.observe(a)
	}
}

// Sweep implements runner.Runner. It ends no task, for a list that lacks one is no order. A live task
// that no core has ever named is left to its deadhand.
func (r *Runner) Sweep(sweep leaf.Sweep) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.adoption.swept = true
	for id := range r.files.pins {
		if r.attempts[id] == nil {
			r.unpin(id, nil)
		}
	}
	for id := range r.files.kept {
		if a := r.attempts[id]; !sweep.Keep[id] && (a == nil || !a.adopted) {
			r.files.doomed[id] = true
		}
	}
	for _, a := range r.attempts {
		if !a.adopted && a.phase == leaf.Ended {
			r.forget(a)
		}
		a.adopted, a.stray = false, !a.claimed && !a.inner
	}
	r.wakeChores()
}

// doubt records that a record has gone missing. The caller holds the lock.
func (r *Runner) doubt(why string) {
	r.adoption.doubt = cmp.Or(r.adoption.doubt, why)
	_ = os.Remove(r.bootFile())
}

// clearDoubt writes the boot file, once no attempt is left that the doubt could concern.
func (r *Runner) clearDoubt() {
	if r.adoption.doubt == "" || !r.adoption.swept || r.adoption.unsettled > 0 {
		return
	}
	for _, a := range r.attempts {
		if a.unrecorded {
			return
		}
	}
	if os.WriteFile(r.bootFile(), []byte(r.boot), 0o600) == nil {
		r.adoption.doubt = ""
	}
}

// pause reports false if the runner closed meanwhile.
func (r *Runner) pause(d time.Duration) bool {
	select {
	case <-r.ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
