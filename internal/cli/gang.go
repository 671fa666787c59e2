package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/task"
)

const (
	// mostLiveRanks is how many ranks are streamed at once. Each takes two connections at every level.
	mostLiveRanks = 256
	// longestLine is how much of a line is held back before it is printed as a line of its own.
	longestLine = 64 << 10
)

type gangFlags struct {
	wanted bool
	task.Gang
}

func (f *gangFlags) add(flags *pflag.FlagSet) {
	flags.BoolVar(&f.wanted, "gang", false, "start an array's tasks together or not at all, as the ranks of one program")
	flags.StringVar(&f.Within, "within", "", "keep a gang within one node, or one tier of this `LEVEL`")
	flags.BoolVar(&f.MPI, "mpi", false, "make the gang an MPI program, with no mpirun")
}

// check returns an error unless the flags make sense, given whether there is an array.
func (f *gangFlags) check(isArray bool) error {
	switch {
	case !f.wanted && f.Gang != task.Gang{}:
		return misusef("--within and --mpi are for a gang, so they need --gang")
	case f.wanted && !isArray:
		return misusef("--gang needs --count, --each-line or --grid, to say how many ranks there are")
	}
	return nil
}

// apply makes a gang of an array, if that is wanted.
func (f *gangFlags) apply(ar array) error {
	if !f.wanted {
		return nil
	}
	if len(ar.stages) > 1 {
		return misusef("--gang: the ranks' arguments are too large for one stage")
	}
	ar.stages[0].Gang = &f.Gang
	if err := ar.stages[0].Validate(); err != nil {
		return misuse{err}
	}
	return nil
}

// followGang is followJob for a job whose one stage is a gang. With echo it prints all ranks live.
func (a *app) followGang(ctx context.Context, c *client.Client, job task.JobStatus, echo bool) (task.JobStatus, error) {
	group, ctx := errgroup.WithContext(ctx)
	if first := job; echo {
		group.Go(func() error { return a.echoGang(ctx, c, first) })
	}
	group.Go(func() (err error) {
		job, err = a.followJob(ctx, c, job, false)
		return err
	})
	err := group.Wait()
	return job, err
}

// noteGangFailure tells why such a job has failed, and returns how the rank that failed first ended.
func (a *app) noteGangFailure(ctx context.Context, c *client.Client, job task.JobStatus) task.Run {
	stage, run := job.Stages[0], task.Run{State: task.Fail}
	a.screen.note("%s: %s", job.ID, outcome(job.State, stage.Reason, stage.Message))
	if stage.Gang == nil || len(stage.Gang.Generations) == 0 {
		return run
	}
	if last := stage.Gang.Generations[len(stage.Gang.Generations)-1]; last.FailedRank != nil && last.Reason == stage.Reason {
		// Only the task has its signal, for as long as it is in the history.
		if status, err := c.Task(ctx, rankID(job, *last.FailedRank)); err == nil && status.State == task.Fail {
			return status.Run
		}
		run.Reason, run.ExitCode = last.Reason, last.ExitCode
	}
	return run
}

func rankID(job task.JobStatus, rank int) string {
	return fmt.Sprintf("%s.%s.%d", job.ID, job.Stages[0].Name, rank)
}

// echoGang prints the output of each generation as it comes, until the job has ended.
func (a *app) echoGang(ctx context.Context, c *client.Client, job task.JobStatus) (err error) {
	for echoed := 0; err == nil; job, err = c.PollJob(ctx, job.ID, pollEvery/5) {
		gang := job.Stages[0].Gang
		for i := 0; gang != nil && i < len(gang.Generations); i++ {
			if number := gang.Generations[i].Number; number > echoed {
				if i > 0 {
					a.screen.note("%s: %s; generation %d starts", job.ID, describeGeneration(gang.Generations[i-1]), number)
				}
				if err := a.echoGeneration(ctx, c, job, number); err != nil {
					return err
				}
				echoed = number
			}
		}
		if job.State.Final() {
			return nil
		}
	}
	return err
}

func describeGeneration(g task.Generation) string {
	text := fmt.Sprintf("generation %d was %s", g.Number, outcome(g.State, g.Reason, g.Message))
	if g.FailedRank != nil {
		text += fmt.Sprintf(", first at rank %d", *g.FailedRank)
	}
	return text
}

func (a *app) echoGeneration(ctx context.Context, c *client.Client, job task.JobStatus, number int) error {
	generation, abandon := context.WithCancel(ctx)
	defer abandon()
	go func() {
		// The output of a rank that was lost may never end.
		if awaitLoss(generation, c, job.ID, number) {
			time.AfterFunc(lastWords, abandon)
		}
	}()
	var printing sync.Mutex
	group, ctx := errgroup.WithContext(generation)
	group.SetLimit(mostLiveRanks)
	for rank := range job.Stages[0].Gang.Ranks {
		group.Go(func() error {
			id, mark := rankID(job, rank), fmt.Appendf(nil, "[%d] ", rank)
			stdout := &rankLines{w: a.screen.through(a.out), mu: &printing, mark: mark}
			stderr := &rankLines{w: a.screen.through(a.screen.w), mu: &printing, mark: mark}
			err := copyStreams(ctx, c, id, client.LogOptions{Attempt: number, Follow: true}, stdout, stderr)
			if _, unwritable := errors.AsType[writeError](err); unwritable {
				return err
			}
			if err != nil && ctx.Err() == nil && !errors.Is(err, task.ErrNotFound) {
				a.screen.note("%s: some output of generation %d is missing: %v", id, number, err)
			}
			return errors.Join(stdout.finish(), stderr.finish())
		})
	}
	return group.Wait()
}

// awaitLoss waits for a generation to end, and reports whether a rank of it may be out of reach.
func awaitLoss(ctx context.Context, c *client.Client, id string, number int) bool {
	for {
		job, err := c.PollJob(ctx, id, 2*pollEvery)
		if err != nil {
			return false
		}
		for _, g := range job.Stages[0].Gang.Generations {
			if g.Number == number && g.State.Final() {
				return g.Reason == task.ReasonLost || g.Reason == task.ReasonTerminated
			}
		}
		if job.State.Final() {
			return false
		}
	}
}

// rankLines writes one stream of one rank in whole lines, each after its mark.
type rankLines struct {
	w    io.Writer
	mu   *sync.Mutex
	mark []byte
	// partial is the start of a line.
	partial []byte
}

func (r *rankLines) Write(p []byte) (int, error) {
	var out []byte
	for line := range bytes.Lines(p) {
		if r.partial = append(r.partial, line...); line[len(line)-1] == '\n' || len(r.partial) >= longestLine {
			out = append(append(append(out, r.mark...), bytes.TrimSuffix(r.partial, []byte("\n"))...), '\n')
			r.partial = r.partial[:0]
		}
	}
	if len(out) == 0 {
		return len(p), nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	_, err := r.w.Write(out)
	return len(p), err
}

// finish prints a last line that has no end.
func (r *rankLines) finish() (err error) {
	if len(r.partial) > 0 {
		_, err = r.Write([]byte("\n"))
	}
	return err
}
