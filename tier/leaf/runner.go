package leaf

import (
	"time"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// Launch is the effect that starts an attempt. It is given at most once for an attempt, unless the
// runner has since answered NeverStarted.
type Launch struct {
	// Attempt is globally unique, and has the form of a task's id.
	Attempt string
	Command []string
	// Env is the task's own variables and every TASK_ variable that does not name a file or a port.
	Env       map[string]string
	Dir       string
	Image     string
	Resources task.Resources
	Timeout   time.Duration
	KillGrace time.Duration
	// Inputs and Upstream, unless nil, are the contents of TASK_INPUTS and TASK_UPSTREAM.
	Inputs   []byte
	Upstream []byte
	// Ports are names. The runner picks the numbers.
	Ports []string
	// Health, if set, has its defaults filled in.
	Health *task.Health
	// Devices has the ids that it was given, of each named resource that has any.
	Devices map[string][]string
	// Stdin and TTY are as in the spec.
	Stdin, TTY bool
	// Lease, unless zero, is when the attempt must be dead, unless a Renew comes first.
	Lease time.Time
	// Owner stands for the user and the coordinator, or direct caller. It is opaque.
	Owner string
	// Files, Setup and Outputs are as in the spec, and Filing as in the work.
	Files          []task.File
	Setup, Outputs []string
	Filing         tier.Filing
	// Rank is set for a rank of a gang.
	Rank *Rank
}

// Adopt is the effect that a rebuilt core gives for each attempt that it may have launched. The
// runner must start nothing. It observes the attempt as Running or Ended, or, only if it is certain,
// as NeverStarted. An attempt that it is unsure of has Ended, with the reason lost.
type Adopt struct {
	Launch
	// Started is whether the core has a record that the attempt ran.
	Started bool
}

// Stop is the effect that ends an attempt: SIGTERM, its grace, SIGKILL. The attempt then ends with
// this reason, unless it had ended by itself. Stop may be repeated, and may follow Adopt at once.
type Stop struct {
	Attempt string
	Reason  task.Reason
	Message string
}

// Renew is the effect that extends the lease of attempts that have one and still live.
type Renew struct {
	Attempts []string
	Until    time.Time
}

// Release is the effect that says an attempt's end is committed, so the runner need not keep the
// result. A crash may lose it.
type Release struct{ Attempt string }

// Remove is the effect that discards an attempt's output and directory. A crash may lose it.
type Remove struct{ Attempt string }

// Sweep is the effect that follows a rebuilt core's Adopts. The runner releases every attempt that
// was not adopted, and removes those that are not in Keep either.
type Sweep struct{ Keep map[string]bool }

// Effect marks Launch, and so Adopt and Start, as an effect.
func (Launch) Effect() {}

// Effect marks Stop as an effect.
func (Stop) Effect() {}

// Effect marks Renew as an effect.
func (Renew) Effect() {}

// Effect marks Release as an effect.
func (Release) Effect() {}

// Effect marks Remove as an effect.
func (Remove) Effect() {}

// Effect marks Sweep as an effect.
func (Sweep) Effect() {}

// Phase is what a runner has seen of an attempt.
type Phase int

// The phases. Running may be repeated, as health changes, or left out, if the attempt has ended.
const (
	// Running has the Run's PID, StartedAt, DeadhandURL, Addresses and Healthy.
	Running Phase = iota + 1
	// Ended has a final Run. No process of the attempt is left.
	Ended
	// Refused has a Reason, insufficient_resources or unsatisfiable, and a Message. The attempt
	// never started and never will.
	Refused
	// Faulted has a Message. The attempt never started and never will, and the node is to blame.
	Faulted
	// NeverStarted answers Adopt, or a Launch whose lease had already run out.
	NeverStarted
	// Preparing has a Message, and may be repeated or left out. The attempt holds its room and has not
	// started, so any phase may follow.
	Preparing
	// Held has a Hold, and may be repeated. The attempt is a rank that is ready, and waits for its Start.
	Held
)

// Observation is news of one attempt, from the runner.
type Observation struct {
	Attempt string
	Phase   Phase
	Run     task.Run
	Hold    *tier.Hold
}

// Condition is news of the runner as a whole.
type Condition struct {
	// Capacity is what the leaf may hand out.
	Capacity task.Resources
	// Largest, unless empty, lists the shapes of which an attempt must fit one: a cluster manager's nodes.
	Largest []task.Resources
	// MilliLoad is the measured load, in thousandths of a core.
	MilliLoad int64
	// Fault, unless empty, says why nothing can be started now, such as a full disk.
	Fault string
	// Owes means that it has yet to hand over the logs of an attempt that has ended, so it must not retire.
	Owes bool
}
