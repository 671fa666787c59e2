// Package managed runs a leaf's attempts in a cluster manager. It owns what is the same for every
// manager: creating a unit once, finding it again, withdrawing it, stopping it, riding out outages,
// and keeping its output. An adapter implements Manager.
//
// A unit is the manager's own thing: a pod, a batch job or an application.
package managed

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier/leaf"
)

// Manager is a cluster manager, as one owner sees it. It marks each unit with that owner, and never
// lists or touches a unit without the mark. Calls overlap, but not for one unit, except Open.
type Manager interface {
	// Create submits a unit. A *Refusal means that none was made and none will be. After any other
	// error one may exist.
	Create(ctx context.Context, w Work) error
	// List returns all of the owner's units that the manager remembers. It may leave out those
	// that have been released. Of two with one name, the newer comes later.
	List(ctx context.Context) ([]Unit, error)
	// Withdraw takes back a unit that is Queued or Absent. It returns true only if the unit's
	// command never started and never will. Release comes next.
	Withdraw(ctx context.Context, u Unit) (bool, error)
	// Signal sends SIGTERM to a unit's processes or, with force, SIGKILL.
	Signal(ctx context.Context, u Unit, force bool) error
	// Outcome says how a unit that is Ended or Absent ended. With an error it returns its best.
	Outcome(ctx context.Context, u Unit) (Ending, error)
	// Open reads "stdout" or "stderr" from its beginning, and gives fs.ErrNotExist if there is
	// none. With follow the reader may wait for more, but need not.
	Open(ctx context.Context, u Unit, file string, follow bool) (io.ReadCloser, error)
	// Release ends a unit, whatever its state, and lets the manager forget it.
	Release(ctx context.Context, u Unit) error
	// Nodes returns the size of each node that takes work, or nil if the manager does not say.
	Nodes(ctx context.Context) ([]task.Resources, error)
	// KeepsTime is whether a unit ends itself at its timeout.
	KeepsTime() bool
}

// Watcher is a Manager that is told of changes. Once Watch has been called, List asks no server.
type Watcher interface {
	// Watch calls changed after each change, until ctx ends.
	Watch(ctx context.Context, changed func())
}

// Remover is a Manager whose units leave a directory behind when they are released.
type Remover interface {
	Remove(name string) error
}

// Work is what a unit runs. Its name is Attempt.
type Work struct {
	leaf.Launch
	// Secrets are variables that must not show in process arguments or in the unit's description.
	Secrets map[string]string
	// Properties, unless empty, are the settings of the node master that this unit is.
	Properties string
}

// State is where a unit stands.
type State int

// The states.
const (
	// Absent means that the manager does not list it.
	Absent State = iota
	// Queued means that it has no node yet.
	Queued
	// Starting means that it has a node, which is making ready.
	Starting
	// Stuck is Starting, with a fault of the task's own, such as an image that cannot be pulled.
	Stuck
	Running
	// Dying is Running, but its output may soon be gone.
	Dying
	// Withdrawn means that it has ended, and certainly never started.
	Withdrawn
	Ended
)

// Live reports whether the unit holds room, or waits for it.
func (s State) Live() bool { return s != Absent && s < Withdrawn }

// Unit is what a listing says of one unit.
type Unit struct {
	// Name is that of its Work.
	Name string
	// ID is the manager's name for it. It is empty if the unit has never been listed.
	ID    string
	State State
	// Message says why it waits, or why it was withdrawn.
	Message string
	// Unplaceable means that it is Queued for breaking a limit that no waiting will lift.
	Unplaceable bool
	StartedAt   time.Time
	// Address is where its output is, in the adapter's own terms.
	Address string
	// Ending is the manager's view of a unit that is Ended or Absent.
	Ending Ending
}

// Ending is a final Run.
type Ending struct {
	task.Run
	// Imposed means that the command did not end by itself, so the reason of a Stop comes first.
	Imposed bool
	// Withdrawn means that the unit ended because of a withdrawal, and its command never started.
	Withdrawn bool
}

// Exited is the ending of a command that exited by itself.
func Exited(code int) Ending {
	if code == 0 {
		return Ending{Run: task.Run{State: task.Success, ExitCode: &code}}
	}
	return Ending{Run: task.Run{State: task.Fail, Reason: task.ReasonExitCode, Message: fmt.Sprint("exited with ", code), ExitCode: &code}}
}

// Failed is an ending that a Stop does not replace.
func Failed(reason task.Reason, message string) Ending {
	return Ending{Run: task.Run{State: task.Fail, Reason: reason, Message: message}}
}

// Imposed is an ending that came from outside the command.
func Imposed(reason task.Reason, message string) Ending {
	e := Failed(reason, message)
	e.Imposed = true
	return e
}

// IgnoreResult says why what the task wrote to TASK_RESULT is not taken.
func (e *Ending) IgnoreResult(why string) { e.note("TASK_RESULT was ignored: " + why) }

// SetResult takes what the task wrote to TASK_RESULT, or says why not.
func (e *Ending) SetResult(written []byte) {
	switch {
	case len(strings.TrimSpace(string(written))) == 0:
	case len(written) > task.MaxResultBytes:
		e.IgnoreResult("it is larger than 4 KiB; write the data to a file and return its location")
	case !json.Valid(written):
		e.IgnoreResult("it is not JSON of at most 4 KiB")
	default:
		e.Result = json.RawMessage(strings.TrimSpace(string(written)))
	}
}

func (e *Ending) note(text string) {
	if e.Message != "" {
		text = e.Message + "; " + text
	}
	e.Message = text
}

// Refusal is an error of Create after which no unit exists.
type Refusal struct {
	Reason  task.Reason
	Message string
}

func (r *Refusal) Error() string { return r.Message }

// NoRoom refuses work that might be taken later.
func NoRoom(format string, args ...any) error {
	return &Refusal{task.ReasonInsufficientResources, fmt.Sprintf(format, args...)}
}

// Never refuses work that would be refused again.
func Never(format string, args ...any) error {
	return &Refusal{task.ReasonUnsatisfiable, fmt.Sprintf(format, args...)}
}

// NotSent reports whether a request failed before it could reach a server.
func NotSent(err error) bool {
	op, is := errors.AsType[*net.OpError](err)
	return is && op.Op == "dial"
}

// Transport reaches a manager's web servers. It trusts the authorities in caFile, or else the system's.
func Transport(caFile string) (*http.Transport, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.ResponseHeaderTimeout = 30 * time.Second
	if caFile != "" {
		pem, err := os.ReadFile(caFile)
		roots := x509.NewCertPool()
		if err != nil || !roots.AppendCertsFromPEM(pem) {
			return nil, errors.Join(fmt.Errorf("%s gives no certificate in PEM", caFile), err)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	return transport, nil
}

// Cores returns the whole cores that r takes.
func Cores(r task.Resources) int64 { return max((r.MilliCPU+999)/1000, 1) }

// MiB returns the whole mebibytes that r takes.
func MiB(r task.Resources) int64 { return (r.Memory + 1<<20 - 1) >> 20 }

// Clip makes a manager's words fit for a task's message.
func Clip(text string) string {
	const most = 500
	if text = strings.Join(strings.Fields(text), " "); len(text) > most {
		text = text[:most] + "…"
	}
	return strings.ToValidUTF8(text, "")
}
