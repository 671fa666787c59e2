package sim

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/leaf"
)

const (
	startDelay = time.Millisecond
	// OutOfMemory is the exit code that a machine reports as running out of memory.
	OutOfMemory = 137
)

// Command is that of a task that runs for so long. Attempt n exits with the nth code, or else the
// last, or with none given 0.
func Command(length time.Duration, codes ...int) []string {
	command := []string{"sim", length.String()}
	for _, code := range codes {
		command = append(command, strconv.Itoa(code))
	}
	return command
}

func obeyCommand(_ *Daemon, launch leaf.Launch) (length time.Duration, code int) {
	length, _ = time.ParseDuration(launch.Command[1])
	if codes := launch.Command[2:]; len(codes) > 0 {
		attempt, _ := strconv.Atoi(launch.Env["TASK_ATTEMPT"])
		code, _ = strconv.Atoi(codes[min(attempt, len(codes))-1])
	}
	return length, code
}

// Watcher is told of processes.
type Watcher interface {
	Started(*Process)
	Ended(*Process)
}

// Process is one attempt on a machine.
type Process struct {
	leaf.Launch
	Node *Daemon
	Run  task.Run
	// Began is in true time.
	Began time.Duration
}

// Task returns the id of the process's task.
func (p *Process) Task() string { return p.Env["TASK_ID"] }

// Machine stands for a node's runner and peons. It outlives crashes of the node master.
type Machine struct {
	Capacity task.Resources
	// Broken machines fail every launch.
	Broken bool

	node *Daemon
	// processes has those that have not been released.
	processes map[string]*Process
	holds     map[string]*heldRank
	preparing map[string]*leaf.Launch
	// uncertain is whether it has rebooted since the node master last swept it.
	uncertain bool
}

// Running returns the live processes, by attempt.
func (m *Machine) Running() (running []*Process) {
	for _, id := range slices.Sorted(maps.Keys(m.processes)) {
		if p := m.processes[id]; !p.Run.State.Final() {
			running = append(running, p)
		}
	}
	return running
}

// Reboot kills the node master and every process, and forgets their results.
func (m *Machine) Reboot(down time.Duration) {
	m.node.Crash(down)
	for _, p := range m.Running() {
		m.end(p, task.Run{State: task.Fail, Reason: task.ReasonLost})
	}
	clear(m.processes)
	clear(m.holds)
	clear(m.preparing)
	m.uncertain = true
}

func (m *Machine) observe(attempt string, phase leaf.Phase, run task.Run) {
	Do(m.node, func(c *leaf.Core) { c.Observe(leaf.Observation{Attempt: attempt, Phase: phase, Run: run}) }, nil)
}

func (m *Machine) report(p *Process) {
	if p.Run.State.Final() {
		m.observe(p.Attempt, leaf.Ended, p.Run)
	} else {
		m.observe(p.Attempt, leaf.Running, p.Run)
	}
}

func (m *Machine) carry(effect tier.Effect) bool {
	if m.carryRank(effect) || m.carryPreparation(effect) {
		return true
	}
	switch e := effect.(type) {
	case leaf.Launch:
		m.launch(e)
	case leaf.Adopt:
		switch p := m.processes[e.Attempt]; {
		case p != nil:
			m.report(p)
		case m.uncertain:
			m.processes[e.Attempt] = &Process{Launch: e.Launch, Run: task.Run{State: task.Fail, Reason: task.ReasonLost, Message: "the machine rebooted"}}
			m.report(m.processes[e.Attempt])
		default:
			m.observe(e.Attempt, leaf.NeverStarted, task.Run{})
		}
	case leaf.Stop:
		if p := m.processes[e.Attempt]; p != nil {
			grace := p.KillGrace
			if !m.node.w.Chance(m.node.w.Stubborn) {
				grace = min(grace, m.node.w.Between(time.Millisecond, 20*time.Millisecond))
			}
			m.node.w.After(grace, func() {
				m.end(p, task.Run{State: task.Fail, Reason: e.Reason, Message: e.Message})
			})
		}
	case leaf.Renew:
		for _, id := range e.Attempts {
			if p := m.processes[id]; p != nil && e.Until.After(p.Lease) {
				p.Lease = e.Until
			}
		}
	case leaf.Release:
		delete(m.processes, e.Attempt)
	case leaf.Sweep:
		m.uncertain = false
	default:
		return false
	}
	return true
}

func (m *Machine) launch(launch leaf.Launch) {
	w := m.node.w
	if m.Broken {
		w.Tell("%s fails to launch %s", m.node.Peer.Name, launch.Env["TASK_ID"])
		m.observe(launch.Attempt, leaf.Faulted, task.Run{Message: "no peon"})
		return
	}
	if !launch.Lease.IsZero() && !launch.Lease.After(m.node.Clock()) {
		m.observe(launch.Attempt, leaf.NeverStarted, task.Run{})
		return
	}
	p := &Process{Launch: launch, Node: m.node, Began: w.Now, Run: task.Run{State: task.Running, StartedAt: m.node.Clock(), PID: 1}}
	m.processes[launch.Attempt] = p
	w.noteStart(p)
	w.Tell("%s starts %s, attempt %s", m.node.Peer.Name, p.Task(), p.Env["TASK_ATTEMPT"])
	for _, watcher := range w.Watchers {
		watcher.Started(p)
	}
	w.After(startDelay, func() { m.report(p) })
	length, code := w.Behave(m.node, launch)
	w.After(startDelay+length, func() { m.end(p, exit(code, p)) })
	if launch.Timeout > 0 && launch.Timeout < length {
		w.After(launch.Timeout, func() { m.end(p, task.Run{State: task.Fail, Reason: task.ReasonTimeout}) })
	}
	if launch.Health != nil {
		w.After(time.Duration(launch.Health.Interval), func() {
			p.Run.Healthy = !p.Run.State.Final()
			m.report(p)
		})
	}
	m.enforceLease(p)
}

func exit(code int, p *Process) task.Run {
	switch code {
	case 0:
		return task.Run{State: task.Success, ExitCode: &code, Result: []byte(strconv.Quote(p.Task()))}
	case OutOfMemory:
		return task.Run{State: task.Fail, Reason: task.ReasonOutOfMemory, Message: "used more than " + task.Size(p.Resources.Memory).String()}
	}
	return task.Run{State: task.Fail, Reason: task.ReasonExitCode, ExitCode: &code, Message: "exited with " + strconv.Itoa(code)}
}

func (m *Machine) enforceLease(p *Process) {
	switch {
	case p.Lease.IsZero() || p.Run.State.Final():
	case p.Lease.After(m.node.Clock()):
		m.node.w.After(m.node.until(p.Lease), func() { m.enforceLease(p) })
	default:
		m.end(p, task.Run{State: task.Fail, Reason: task.ReasonLost, Message: "its lease ran out"})
	}
}

func (m *Machine) end(p *Process, run task.Run) {
	if p.Run.State.Final() {
		return
	}
	run.StartedAt, run.FinishedAt = p.Run.StartedAt, m.node.Clock()
	p.Run = run
	m.node.w.Tell("%s ends %s: %s", m.node.Peer.Name, p.Task(), cmp.Or(string(run.Reason), "success"))
	for _, watcher := range m.node.w.Watchers {
		watcher.Ended(p)
	}
	m.report(p)
}
