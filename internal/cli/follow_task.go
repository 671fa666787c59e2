package cli

import (
	"context"
	"errors"
	"io"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/task"
)

// pollEvery is how stale a reason for waiting may be. A task's start and end are seen at once.
const pollEvery = 500 * time.Millisecond

// waitNotes tells why something waits: live on a terminal, and elsewhere once for each reason.
type waitNotes struct {
	screen *screen
	told   task.Reason
}

// line returns what to show live, if anything.
func (n *waitNotes) line(id string, reason task.Reason, message string) []string {
	if reason == "" || reason == task.ReasonStarting {
		return nil
	}
	text := id + " is waiting: " + because(reason, message)
	if !n.screen.isLive() && reason != n.told {
		n.screen.note("%s", text)
	}
	n.told = reason
	return []string{text}
}

// followTask returns a task's final status. With echo it prints the output of each attempt.
func (a *app) followTask(ctx context.Context, c *client.Client, status task.Status, echo bool) (task.Status, error) {
	defer a.screen.show()
	group, ctx := errgroup.WithContext(ctx)
	echoes := &attemptEchoes{app: a, client: c, group: group, hasSetup: status.Spec != nil && len(status.Spec.Setup) > 0}
	group.Go(func() (err error) {
		notes := waitNotes{screen: a.screen}
		for id := status.ID; ; {
			if echo {
				echoes.update(ctx, status)
			}
			if status.State.Final() {
				return nil
			}
			var until task.State
			if status.State == task.Pending {
				until = task.Running
			}
			if status, err = c.Poll(ctx, id, until, pollEvery); err != nil {
				return err
			}
			switch {
			case status.State == task.Pending:
				a.screen.show(notes.line(id, status.Reason, status.Message)...)
			case status.State == task.Running && status.Unreachable:
				a.screen.show(notes.line(id, task.ReasonTierUnreachable, status.Path+" has gone silent, and may be running it still")...)
			default:
				a.screen.show()
			}
		}
	})
	err := group.Wait()
	return status, err
}

// attemptEchoes prints the output of a task's attempts, one after another.
type attemptEchoes struct {
	app      *app
	client   *client.Client
	group    *errgroup.Group
	hasSetup bool
	// started is the number of the last attempt that was taken up; done is closed once its output
	// has been printed, and abandon gives up on that.
	started int
	done    chan struct{}
	abandon context.CancelFunc
}

// lastWords is how long the output of an attempt that is over, or out of reach, may stall.
const lastWords = 10 * time.Second

func (e *attemptEchoes) update(ctx context.Context, status task.Status) {
	for i, attempt := range status.Attempts {
		if attempt.Number > e.started && attempt.State != task.Pending {
			e.start(ctx, status.ID, attempt, status.Attempts[:i])
		}
		passedOver := attempt.Unreachable && (i+1 < len(status.Attempts) || status.State.Final())
		if attempt.Number == e.started && (passedOver || attempt.Reason == task.ReasonLost) {
			time.AfterFunc(lastWords, e.abandon)
		}
	}
}

func (e *attemptEchoes) start(ctx context.Context, id string, attempt task.Attempt, earlier []task.Attempt) {
	ctx, abandon := context.WithCancel(ctx)
	before, done := e.done, make(chan struct{})
	e.started, e.done, e.abandon = attempt.Number, done, abandon
	e.group.Go(func() error {
		defer close(done)
		defer abandon()
		if before != nil {
			<-before
		}
		if len(earlier) > 0 {
			last := earlier[len(earlier)-1]
			e.app.screen.note("%s: attempt %d was %s; attempt %d is on %s",
				id, last.Number, outcome(last.State, last.Reason, last.Message), attempt.Number, attempt.Path)
		}
		// Only a set-up prints anything before the start.
		if attempt.Reason == task.ReasonStartFailed && !e.hasSetup {
			return nil
		}
		screen := e.app.screen
		err := copyStreams(ctx, e.client, id, client.LogOptions{Attempt: attempt.Number, Follow: true}, screen.through(e.app.out), screen.through(screen.w))
		// Output that is out of reach does not change how the task ends. Nowhere to put it does.
		if _, unwritable := errors.AsType[writeError](err); unwritable {
			return err
		}
		if err != nil && ctx.Err() == nil {
			screen.note("%s: some output of attempt %d is missing: %v", id, attempt.Number, err)
		}
		return nil
	})
}

// writeError is a failure of tierctl's own output, such as a closed pipe or a full disk.
type writeError struct{ error }

func (e writeError) Unwrap() error { return e.error }

type markingWriter struct{ w io.Writer }

func (m markingWriter) Write(p []byte) (int, error) {
	n, err := m.w.Write(p)
	if err != nil {
		return n, writeError{err}
	}
	return n, nil
}

// copyStreams copies an attempt's two streams at once, leaving out one whose writer is nil.
func copyStreams(ctx context.Context, c *client.Client, id string, options client.LogOptions, stdout, stderr io.Writer) error {
	group, ctx := errgroup.WithContext(ctx)
	for i, w := range []io.Writer{stdout, stderr} {
		if stream := options; w != nil {
			stream.Stderr = i == 1
			group.Go(func() error { return c.Logs(ctx, id, stream, markingWriter{w}) })
		}
	}
	return group.Wait()
}
