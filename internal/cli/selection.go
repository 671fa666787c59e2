package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/internal/core/history"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// callsAtOnce lets the changes to many tasks share commits.
const callsAtOnce = 16

// action is something that can be done to a task or a job.
type action struct {
	// done reads like "held".
	done string
	// ends is whether it also suits tasks that run, and single tasks of jobs.
	ends   bool
	onJob  func(ctx context.Context, c *client.Client, id string) (task.JobStatus, error)
	onTask func(ctx context.Context, c *client.Client, id string) (task.Status, error)
}

func (a *app) act(ctx context.Context, c *client.Client, do action, w work) error {
	said := func(id string, before task.State) *table {
		if before.Final() {
			return sentence("%s had already ended: %s", id, before)
		}
		return sentence("%s is %s", id, do.done)
	}
	if w.job != nil {
		job, err := do.onJob(ctx, c, w.job.ID)
		if err != nil {
			return err
		}
		return a.print(job, said(w.job.ID, w.job.State))
	}
	status, err := do.onTask(ctx, c, w.task.ID)
	if err != nil {
		return err
	}
	return a.print(status, said(w.task.ID, w.task.State))
}

// withSelection has a command do an action to the ids that it is given, or to all that --owner and --label select.
func (a *app) withSelection(cmd *cobra.Command, do action) *cobra.Command {
	var owners, labels []string
	cmd.Flags().StringArrayVar(&owners, "owner", nil, "in place of ids, all of this `USER`'s tasks and jobs")
	cmd.Flags().StringArrayVar(&labels, "label", nil, "in place of ids, all tasks and jobs that have the label `NAME=VALUE`")
	cmd.ValidArgsFunction = a.completeIDs
	cmd.Args = func(cmd *cobra.Command, ids []string) error {
		switch {
		case owners == nil && labels == nil:
			return takes(1, -1)(cmd, ids)
		case len(ids) > 0:
			return errors.New("give ids, or --owner and --label, but not both")
		case len(owners) > 1 || len(labels) > 1:
			return errors.New("give --owner and --label once each")
		case owners != nil && owners[0] == "":
			return errors.New("--owner is empty")
		}
		_, err := pairs("--label", labels, nil)
		return err
	}
	cmd.RunE = func(cmd *cobra.Command, ids []string) error {
		if len(ids) > 0 {
			return a.withWork(func(ctx context.Context, c *client.Client, w work) error { return a.act(ctx, c, do, w) })(cmd, ids)
		}
		return a.remote(func(ctx context.Context, c *client.Client, _ []string) error {
			s := &selection{client: c, action: do, jobs: map[string]bool{}}
			s.filter = task.Filter{Owner: strings.Join(owners, ""), Label: strings.Join(labels, ""), Limit: 1000}
			err := s.run(ctx)
			if s.foreign > 0 {
				a.screen.note("%d more belong to other users, and were left alone", s.foreign)
			}
			return errors.Join(err, a.print(s.counts, sentence("%s %s and %s", do.done, plural(s.counts.Jobs, "job"), plural(s.counts.Tasks, "task"))))
		})(cmd, ids)
	}
	return cmd
}

// selection is an action on all the unfinished work that a filter selects. Services are left alone.
type selection struct {
	client *client.Client
	action
	filter task.Filter
	// jobs has those that were selected whole.
	jobs map[string]bool

	mu     sync.Mutex
	counts struct {
		Jobs  int `json:"jobs"`
		Tasks int `json:"tasks"`
	}
	foreign int
}

// run takes what waits before what runs, so that nothing escapes by starting meanwhile.
func (s *selection) run(ctx context.Context) error {
	identity, err := s.client.Identity(ctx)
	if identity.Kind == tier.Coordinator {
		err = errors.Join(s.eachJob(ctx, task.Pending), s.eachJob(ctx, task.Running))
	}
	if err == nil {
		err = s.eachTask(ctx, task.Pending)
	}
	if err == nil && s.ends {
		err = s.eachTask(ctx, task.Running)
	}
	return err
}

func (s *selection) eachJob(ctx context.Context, state task.State) error {
	return s.eachPage(ctx, state, &s.counts.Jobs, func(f task.Filter) (ids []string, next string, err error) {
		jobs, next, err := s.client.Jobs(ctx, f)
		for _, job := range jobs {
			if !s.jobs[job.ID] {
				s.jobs[job.ID], ids = true, append(ids, job.ID)
			}
		}
		return ids, next, err
	}, func(ctx context.Context, id string) error { _, err := s.onJob(ctx, s.client, id); return err })
}

func (s *selection) eachTask(ctx context.Context, state task.State) error {
	return s.eachPage(ctx, state, &s.counts.Tasks, func(f task.Filter) (ids []string, next string, err error) {
		if !s.ends {
			f.Job = history.NoJob
		}
		page, err := s.client.Tasks(ctx, f)
		for _, t := range page.Tasks {
			if t.Service == "" && !s.jobs[t.Job] {
				ids = append(ids, t.ID)
			}
		}
		return ids, page.Next, err
	}, func(ctx context.Context, id string) error { _, err := s.onTask(ctx, s.client, id); return err })
}

func (s *selection) eachPage(ctx context.Context, state task.State, count *int,
	list func(task.Filter) (ids []string, next string, err error), do func(ctx context.Context, id string) error,
) error {
	f := s.filter
	for f.State = state; ; {
		ids, next, err := list(f)
		if err != nil {
			return err
		}
		calls, ctx := errgroup.WithContext(ctx)
		calls.SetLimit(callsAtOnce)
		for _, id := range ids {
			calls.Go(func() error { return s.tally(id, count, do(ctx, id)) })
		}
		if err := calls.Wait(); err != nil || next == "" {
			return err
		}
		f.Cursor = next
	}
}

// tally counts how one call went, and returns its error if that should stop the rest.
func (s *selection) tally(id string, count *int, err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case err == nil:
		*count++
	case errors.Is(err, task.ErrConflict), errors.Is(err, task.ErrNotFound):
		// It has started or ended since it was listed.
	case errors.Is(err, task.ErrForbidden) && s.filter.Owner == "":
		s.foreign++
	default:
		return fmt.Errorf("%s: %w", id, err)
	}
	return nil
}
