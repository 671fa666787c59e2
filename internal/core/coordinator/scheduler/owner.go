package scheduler

import (
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// Owner makes tasks and hears what becomes of them: a stage, an instance of a service, or the keeper
// of plain tasks. It stores what it needs to make them again; the scheduler stores their progress.
type Owner interface {
	Traits() Traits
	// Partition returns what sets the task of this index apart from the others, or nil.
	Partition(index int) *task.Partition
	// Describe adds to a work what the owner's tasks are told.
	Describe(*tier.Work)

	// Next makes the next task of the owner's Feed that has this pin.
	Next(pin string) *Task
	// WhyUnmade says why the task of this index waits, which the owner has yet to make.
	WhyUnmade(index int) task.Run
	// HoldsBack reports whether its spare tasks must leave the room alone for now.
	HoldsBack() bool
	// CanMakeWay reports whether it has room of its own to give to a task that would fail for lack of any.
	CanMakeWay() bool

	// Count adds n to how many of its tasks are in a phase.
	Count(phase Phase, n int)
	// Changed follows each stored change to a task, and Ended its last.
	Changed(*Task)
	Ended(*Task)
	// Restored is given each of its tasks that a rebuilt core finds, final or not.
	Restored(*Task)
	// Forget is given a task that has left the history.
	Forget(*Task)
}

// Traits is what an owner's tasks belong to, and how they are treated.
type Traits struct {
	Job, Stage, Service string
	// Endless tasks start again however they end, go back to the node that they ran on, and wait
	// whatever their route says.
	Endless bool
	// Spare tasks take only room that nothing else wants.
	Spare bool
	// Held tasks wait, and do not start.
	Held bool
	// Gated tasks wait for other work, and their owner says which.
	Gated bool
	// Gang, if set, decides when the tasks start and end.
	Gang Gang
	// Prefer is the path of the node for a first attempt.
	Prefer string
}

// Phase is something that an owner may count its tasks by. A task can be in several.
type Phase int

// The phases.
const (
	// Waiting tasks need an attempt: they are in backoff, wait for locks, or are queued.
	Waiting Phase = iota
	AwaitingLocks
	// Queued counts places in line, and Offered the offers made from them that have yet to start or be
	// refused. Neither counts what is spare.
	Queued
	Offered
	Running
)

// BaseOwner is for embedding in an Owner that has no feed. It does nothing.
type BaseOwner struct{}

// Traits implements Owner.
func (BaseOwner) Traits() Traits { return Traits{} }

// Partition implements Owner.
func (BaseOwner) Partition(int) *task.Partition { return nil }

// Describe implements Owner.
func (BaseOwner) Describe(*tier.Work) {}

// Next implements Owner.
func (BaseOwner) Next(string) *Task { return nil }

// WhyUnmade implements Owner.
func (BaseOwner) WhyUnmade(int) task.Run {
	return task.Run{State: task.Pending, Reason: task.ReasonStarting}
}

// HoldsBack implements Owner.
func (BaseOwner) HoldsBack() bool { return false }

// CanMakeWay implements Owner.
func (BaseOwner) CanMakeWay() bool { return false }

// Count implements Owner.
func (BaseOwner) Count(Phase, int) {}

// Changed implements Owner.
func (BaseOwner) Changed(*Task) {}

// Restored implements Owner.
func (BaseOwner) Restored(*Task) {}
