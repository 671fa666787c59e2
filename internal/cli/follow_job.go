package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/internal/cli/progress"
	"github.com/tasktier/tasktier/task"
)

// followJob returns a job's final status, showing a bar for each stage meanwhile. With echo it
// prints the output of the tasks that the job has now.
func (a *app) followJob(ctx context.Context, c *client.Client, job task.JobStatus, echo bool) (task.JobStatus, error) {
	defer a.screen.show()
	group, ctx := errgroup.WithContext(ctx)
	if first := job; echo {
		group.Go(func() error {
			err := a.echoJob(ctx, c, first, true, a.screen.through(a.out), a.screen.through(a.screen.w))
			// Output that is out of reach has been noted, and does not change how the job ends.
			if _, noted := errors.AsType[exitCode](err); noted {
				return nil
			}
			return err
		})
	}
	group.Go(func() (err error) {
		notes, hold := waitNotes{screen: a.screen}, 2*pollEvery
		if a.screen.isLive() {
			hold = pollEvery / 3
		}
		for id := job.ID; !job.State.Final(); {
			if job, err = c.PollJob(ctx, id, hold); err != nil {
				return err
			}
			a.screen.show(jobLines(job, &notes)...)
		}
		return nil
	})
	err := group.Wait()
	return job, err
}

// mostBars is how many stages are shown at once. With more, those that have finished make way.
const mostBars = 12

func jobLines(job task.JobStatus, notes *waitNotes) []string {
	stages := job.Stages
	if len(stages) > mostBars {
		stages = slices.DeleteFunc(slices.Clone(stages), func(s task.StageStatus) bool { return s.State.Final() })
	}
	var bars table
	for _, stage := range stages[:min(len(stages), mostBars)] {
		bars.add(stage.Name, progress.Bar(stage.Counts))
	}
	if len(job.Stages) > 1 {
		bars.add("("+job.ID+")", progress.Bar(job.Counts))
	}
	lines := bars.lines()
	if job.State.Final() || job.Counts.Running > 0 {
		return lines
	}
	for _, stage := range job.Stages {
		if stage.Counts.Pending > 0 && stage.Reason != "" && stage.Reason != task.ReasonDependency {
			return append(lines, notes.line(job.ID, stage.Reason, stage.Message)...)
		}
	}
	return append(lines, notes.line(job.ID, job.Reason, job.Message)...)
}

// noteJobEnd tells how a finished job went, and lists its failures. Origin, unless nil, says more of each.
func (a *app) noteJobEnd(job task.JobStatus, origin func(stage string, index int) string) {
	if job.State == task.Success && !a.screen.isLive() {
		return
	}
	failures := failureTable(job, origin)
	for _, line := range failures.lines() {
		a.screen.note("%s", line)
	}
	a.screen.note("%s: %s; %s, in %s", job.ID, jobOutcome(job), tally(job.Counts, job.Cancelled), took(job.SubmittedAt, job.FinishedAt))
	if job.State == task.Fail {
		a.screen.note("'tierctl retry %s' runs again what did not succeed", job.ID)
	}
}

// jobOutcome leaves out a message that would only repeat the first of the failures.
func jobOutcome(job task.JobStatus) string {
	if len(failureTable(job, nil).rows) > 0 && job.Reason != task.ReasonTerminated {
		return string(job.State)
	}
	return outcome(job.State, job.Reason, job.Message)
}

// failureTable passes over the tasks that were only cancelled with their job, and puts last any
// others that were terminated.
func failureTable(job task.JobStatus, origin func(stage string, index int) string) *table {
	failures := &table{}
	var terminated [][]string
	for _, stage := range job.Stages {
		byIndex := func(a, b task.Failure) int { return a.Index - b.Index }
		for _, f := range slices.SortedFunc(slices.Values(stage.Failures), byIndex) {
			if f.Reason == task.ReasonTerminated && job.Reason == task.ReasonTerminated {
				continue
			}
			row := []string{f.Task, because(f.Reason, f.Message)}
			if origin != nil {
				row = append(row, origin(stage.Name, f.Index))
			}
			if f.Reason == task.ReasonTerminated {
				terminated = append(terminated, row)
			} else {
				failures.add(row...)
			}
		}
	}
	failures.rows = append(failures.rows, terminated...)
	if more := job.Counts.Fail - len(failures.rows); more > 0 && len(failures.rows) > 0 {
		failures.add(fmt.Sprintf("and %d more", more), "'tierctl ls --job "+job.ID+" --state fail' lists them")
	}
	return failures
}

// tally reads like "97 succeeded, 3 failed". The cancelled are among c.Fail.
func tally(c task.Counts, cancelled int) string {
	parts := []string{fmt.Sprintf("%d succeeded", c.Success)}
	for i, n := range []int{c.Fail - cancelled, cancelled, c.Skipped, c.Running, c.Pending} {
		if n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, []string{"failed", "cancelled", "skipped", "running", "pending"}[i]))
		}
	}
	return strings.Join(parts, ", ")
}

// taskOutput is what one task of a job printed. The other fields are set once ready is closed.
type taskOutput struct {
	id             string
	ready          chan struct{}
	stdout, stderr bytes.Buffer
	err            error
}

// readAhead is how many tasks' output is fetched, and held, at once.
const readAhead = 8

// echoJob prints the output of a job's tasks, each whole, in the order of their indices. With wait
// it waits for each to finish. It leaves out a stream whose writer is nil. It goes on past a task
// whose output it cannot get, and then returns an exitCode.
func (a *app) echoJob(ctx context.Context, c *client.Client, job task.JobStatus, wait bool, stdout, stderr io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	outputs := make(chan *taskOutput, readAhead)
	go func() {
		defer close(outputs)
		for _, stage := range job.Stages {
			for index := range progress.Total(stage.Counts) {
				output := &taskOutput{id: fmt.Sprintf("%s.%s.%d", job.ID, stage.Name, index), ready: make(chan struct{})}
				select {
				case outputs <- output:
					go output.fetch(ctx, c, wait, stdout != nil, stderr != nil)
				case <-ctx.Done():
					return
				}
			}
		}
	}()
	unknown := 0
	var missing error
	for output := range outputs {
		switch <-output.ready; {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(output.err, task.ErrNotFound):
			unknown++
		case errors.Is(output.err, client.ErrUnavailable):
			return fmt.Errorf("cannot get the output of %s: %w", output.id, output.err)
		case output.err != nil:
			a.screen.note("%s: its output is missing: %v", output.id, output.err)
			missing = exitCode(1)
		}
		if err := errors.Join(flush(&output.stdout, stdout), flush(&output.stderr, stderr)); err != nil {
			return err
		}
	}
	if unknown -= job.Counts.Skipped; unknown > 0 {
		a.screen.note("%s: there is no output for %s that never ran, or left the history", job.ID, plural(unknown, "task"))
	}
	return cmp.Or(ctx.Err(), missing)
}

func flush(from *bytes.Buffer, to io.Writer) error {
	if from.Len() == 0 {
		return nil
	}
	_, err := from.WriteTo(to)
	return err
}

func (o *taskOutput) fetch(ctx context.Context, c *client.Client, wait, wantStdout, wantStderr bool) {
	defer close(o.ready)
	var options client.LogOptions
	if wait {
		var status task.Status
		if status, o.err = c.Wait(ctx, o.id); o.err != nil || len(status.Attempts) == 0 {
			return
		}
		if len(status.Attempts) == 1 {
			options.Attempt = status.Attempts[0].Number
		}
	}
	var stdout, stderr io.Writer
	if wantStdout {
		stdout = &o.stdout
	}
	if wantStderr {
		stderr = &o.stderr
	}
	o.err = copyStreams(ctx, c, o.id, options, stdout, stderr)
}
