// Package turn owns the order of one turn of a core, which the daemons' loop and the simulator share:
// calls, step, early messages, commit, effects, answers.
package turn

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tasktier/tasktier/tier"
)

// ErrHalted is wrapped by the error of a turn in which the core gave a tier.Halt.
var ErrHalted = errors.New("stopping")

// CommitError is a commit that failed, and may yet have been applied. The core must be thrown away.
type CommitError struct{ Err error }

func (e CommitError) Error() string { return e.Err.Error() }
func (e CommitError) Unwrap() error { return e.Err }

// Call is one caller's part in a turn. Any of its functions may be nil.
type Call[C any] struct {
	// Before may change the core. After must not: it runs once the turn is committed.
	Before, After func(C)
	// Done is last, and is given the error of the commit.
	Done func(error)
}

// Host is the world around one core.
type Host struct {
	// Format returns the newest format of records that every replica can read.
	Format func() int
	// Commit is called only if there are records.
	Commit func([]tier.Record) error
	// Committed is called once the core's state is stored, before any effect but an early message.
	Committed func()
	// Carry takes each effect but tier.Halt.
	Carry func(tier.Effect)
}

// replicated is a core whose replicas may run different releases.
type replicated interface{ AllowFormat(int) }

// metered is a core that can tell when the calls of a turn have written enough.
type metered interface{ Full() bool }

// Take runs one turn. It returns how many of the calls it took, and when the core wants its next
// turn. The other calls have not run, and must be the first of that turn, which is due at once.
func Take[C tier.Core](core C, now time.Time, calls []Call[C], host *Host) (taken int, wake time.Time, err error) {
	core.Begin(now)
	if r, is := tier.Core(core).(replicated); is {
		r.AllowFormat(host.Format())
	}
	calls = runCalls(core, calls)
	turn := core.Step()
	turn.Effects = slices.DeleteFunc(turn.Effects, func(effect tier.Effect) bool {
		send, _ := effect.(tier.Send)
		if send.Early {
			host.Carry(effect)
		}
		return send.Early
	})
	var failure, halt error
	if len(turn.Records) > 0 {
		failure = host.Commit(turn.Records)
	}
	if failure == nil {
		host.Committed()
		halt = carry(turn.Effects, host)
	}
	for _, call := range calls {
		if call.After != nil && failure == nil {
			call.After(core)
		}
		if call.Done != nil {
			call.Done(failure)
		}
	}
	if failure != nil {
		return len(calls), time.Time{}, CommitError{failure}
	}
	return len(calls), turn.Wake, halt
}

// runCalls returns the calls that fit the turn's budget, once it has run them.
func runCalls[C tier.Core](core C, calls []Call[C]) []Call[C] {
	meter, _ := tier.Core(core).(metered)
	for i, call := range calls {
		if call.Before == nil {
			continue
		}
		if i > 0 && meter != nil && meter.Full() {
			return calls[:i]
		}
		call.Before(core)
	}
	return calls
}

// carry carries out every effect, or none if one is to halt.
func carry(effects []tier.Effect, host *Host) error {
	for _, effect := range effects {
		if halt, is := effect.(tier.Halt); is {
			return fmt.Errorf("%w: %s", ErrHalted, halt.Reason)
		}
	}
	for _, effect := range effects {
		host.Carry(effect)
	}
	return nil
}
