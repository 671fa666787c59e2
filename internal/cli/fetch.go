package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/internal/archive"
	"github.com/tasktier/tasktier/task"
)

// fetchesAtOnce is how many tasks' outputs come at a time.
const fetchesAtOnce = 4

func (a *app) fetchCommand() *cobra.Command {
	var to string
	cmd := &cobra.Command{
		Use:   "fetch ID",
		Short: "Bring back the outputs of a task or job",
		Long: `Bring back the outputs of a task or job, waiting for tasks that have yet to finish.

Those of an array land in FOLDER/INDEX, and those of a job with several stages
in FOLDER/STAGE/INDEX. Files that are there already are replaced.`,
		Example: `  id=$(tierctl run --detach --send . --fetch 'plots/**' -- make plots)
  tierctl fetch "$id" --to results`,
		Args: takes(1, 1), ValidArgsFunction: a.completeIDs,
	}
	cmd.Flags().StringVar(&to, "to", ".", "the `FOLDER` to put them in")
	cmd.RunE = a.withWork(func(ctx context.Context, c *client.Client, w work) (err error) {
		f := &fetcher{app: a, client: c, to: to}
		if w.job != nil {
			err = f.ofJob(ctx, *w.job, false)
		} else if w.task.Spec != nil && len(w.task.Spec.Outputs) == 0 {
			return fmt.Errorf("%s asked for no outputs; run it with --fetch, or copy from its node with 'tierctl cp'", w.task.ID)
		} else if w.task, err = a.followTask(ctx, c, w.task, false); err == nil {
			err = f.ofTask(ctx, w.task, "")
		}
		if err == nil && f.totals.Files == 0 {
			return fmt.Errorf("%s has no outputs", cmp.Or(w.task.ID, "the job"))
		}
		return f.finish(err)
	})
	return cmd
}

// fetcher brings outputs into one folder.
type fetcher struct {
	app    *app
	client *client.Client
	to     string

	mu     sync.Mutex
	totals archive.Totals
	// empty counts the tasks that succeeded and made no output. missed is whether any could not be had.
	empty  int
	missed bool
}

// finish says what came, and returns an error if not all did.
func (f *fetcher) finish(err error) error {
	if f.totals.Files > 0 {
		f.app.screen.note("fetched %s, %s, into %s", plural(f.totals.Files, "file"), task.Size(f.totals.Bytes), f.to)
	}
	if f.empty > 0 {
		f.app.screen.note("warning: no file matched the outputs of %s", plural(f.empty, "task"))
	}
	if err == nil && f.missed {
		return exitCode(1)
	}
	return err
}

// ofTask unpacks a finished task's outputs in a folder below the fetcher's own.
func (f *fetcher) ofTask(ctx context.Context, status task.Status, under string) error {
	var totals archive.Totals
	var err error
	if status.Outputs != nil {
		totals, err = f.unpack(ctx, status, under)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.totals.Files, f.totals.Bytes = f.totals.Files+totals.Files, f.totals.Bytes+totals.Bytes
	switch asked := status.Spec != nil && len(status.Spec.Outputs) > 0; {
	case err != nil:
		return fmt.Errorf("the outputs of %s: %w", status.ID, err)
	case asked && status.State == task.Success && status.Outputs == nil:
		f.empty++
	case asked && status.State == task.Success && status.Message != "":
		f.app.screen.note("%s: %s", status.ID, status.Message)
	}
	return nil
}

func (f *fetcher) unpack(ctx context.Context, status task.Status, under string) (archive.Totals, error) {
	if err := os.MkdirAll(f.to, 0o777); err != nil {
		return archive.Totals{}, err
	}
	root, err := os.OpenRoot(f.to)
	if err != nil {
		return archive.Totals{}, err
	}
	defer root.Close()
	reader, writer := io.Pipe()
	downloaded := make(chan error, 1)
	go func() {
		err := f.client.Outputs(ctx, status, writer)
		_ = writer.CloseWithError(err)
		downloaded <- err
	}()
	// A node's tar is plain, so its files are smaller than it is.
	totals, err := archive.Unpack(ctx, reader, root, archive.Options{Under: under, Limit: max(status.Outputs.Bytes, 1)})
	_ = reader.Close()
	if failure := <-downloaded; failure != nil && !errors.Is(failure, io.ErrClosedPipe) {
		return totals, failure
	}
	return totals, err
}

// ofJob fetches each task's outputs as it ends, until the job has. Of a job that was retried, the successes are enough.
func (f *fetcher) ofJob(ctx context.Context, job task.JobStatus, retried bool) (err error) {
	if job.RetryOf != "" && job.Counts.Skipped > 0 {
		earlier, err := f.client.Job(ctx, job.RetryOf)
		if err == nil {
			err = f.ofJob(ctx, earlier, true)
		}
		if errors.Is(err, task.ErrNotFound) {
			f.miss("the outputs of %s, which %s retries, have left the history", job.RetryOf, job.ID)
		} else if err != nil {
			return err
		}
	}
	s := &jobScan{fetcher: f, job: job, retried: retried, seen: map[string]bool{}}
	for ended := 0; ; {
		began := time.Now()
		if now := s.job.Counts.Success + s.job.Counts.Fail; now > ended || s.job.State.Final() {
			ended, err = now, s.scan(ctx)
		}
		if err != nil || s.job.State.Final() {
			break
		}
		// A look at a large job costs the coordinator more, so it is taken less often.
		if s.job, err = f.client.PollJob(ctx, job.ID, min(max(pollEvery/2, time.Since(began)), 10*time.Second)); err != nil {
			break
		}
	}
	if gone := s.job.Counts.Success - s.succeeded; err == nil && gone > 0 {
		f.miss("%s: the outputs of %s are missing: they left the history before they were fetched", job.ID, plural(gone, "task"))
	}
	return err
}

func (f *fetcher) miss(format string, args ...any) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.missed = true
	f.app.screen.note(format, args...)
}

// jobScan finds the tasks of a job that have ended.
type jobScan struct {
	*fetcher
	job     task.JobStatus
	retried bool
	// cursor is that of the first page with a task that may yet end, and seen has the ended tasks from there on.
	cursor           string
	seen             map[string]bool
	ended, succeeded int
}

// scan reads no further than the last task that the job counts as ended, since millions may wait after it.
func (s *jobScan) scan(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(fetchesAtOnce)
	for cursor, whole := s.cursor, true; s.job.State.Final() || s.ended < s.job.Counts.Success+s.job.Counts.Fail; {
		page, err := s.client.Tasks(ctx, task.Filter{Job: s.job.ID, Cursor: cursor})
		if err != nil {
			return cmp.Or(group.Wait(), err)
		}
		for _, status := range page.Tasks {
			if whole = whole && status.State.Final(); status.State.Final() && !s.seen[status.ID] {
				s.take(ctx, group, status)
			}
		}
		if cursor = page.Next; cursor == "" {
			break
		}
		// A stage of an open job may yet gain tasks on a page that has been passed.
		if whole && !s.job.Open {
			s.cursor = cursor
		}
	}
	return group.Wait()
}

func (s *jobScan) take(ctx context.Context, group *errgroup.Group, status task.Status) {
	if s.seen[status.ID], s.ended = true, s.ended+1; status.State == task.Success {
		s.succeeded++
	} else if s.retried {
		return
	}
	under := status.ID[strings.LastIndexByte(status.ID, '.')+1:]
	if len(s.job.Stages) > 1 {
		under = path.Join(status.Stage, under)
	}
	group.Go(func() error {
		err := s.ofTask(ctx, status, under)
		// What is wrong with one task's outputs says nothing of the others'.
		if errors.Is(err, archive.ErrRefused) || errors.Is(err, task.ErrNotFound) {
			s.miss("%v", err)
			return nil
		}
		return err
	})
}

// fetchBeside fetches a job's outputs while follow runs, if it asks for any. It returns the error of each.
func (a *app) fetchBeside(ctx context.Context, c *client.Client, job task.JobStatus, f fileFlags, follow func() error) (fetchErr, err error) {
	if len(f.fetch) == 0 {
		return nil, follow()
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	fetcher, fetched := &fetcher{app: a, client: c, to: f.to}, make(chan error, 1)
	go func() { fetched <- fetcher.ofJob(ctx, job, false) }()
	if err := follow(); err != nil {
		cancel()
		<-fetched
		return nil, err
	}
	return a.adviseFetch(fetcher, job.ID, <-fetched), nil
}

// fetchFinished fetches a finished task's outputs, if it asks for any.
func (a *app) fetchFinished(ctx context.Context, c *client.Client, status task.Status, f fileFlags) error {
	if len(f.fetch) == 0 {
		return nil
	}
	fetcher := &fetcher{app: a, client: c, to: f.to}
	return a.adviseFetch(fetcher, status.ID, fetcher.ofTask(ctx, status, ""))
}

func (a *app) adviseFetch(f *fetcher, id string, err error) error {
	if err != nil {
		err = fmt.Errorf("%w; 'tierctl fetch %s --to %s' tries again", err, id, shellWords(f.to))
	}
	return f.finish(err)
}

// describeFiles adds to a task's fields what it is given, and what it has made.
func describeFiles(t *table, s task.Status) {
	if s.Spec == nil {
		return
	}
	var files []string
	for _, file := range s.Spec.Files {
		files = append(files, fmt.Sprintf("%s (%.19s)", file.Path, file.Digest))
	}
	t.field("files", someOf(files))
	t.field("set-up", shellWords(s.Spec.Setup...))
	outputs := shellWords(s.Spec.Outputs...)
	if s.Outputs != nil {
		outputs += fmt.Sprintf(": %s, %s", plural(s.Outputs.Files, "file"), task.Size(s.Outputs.Bytes))
	}
	t.field("outputs", outputs)
}
