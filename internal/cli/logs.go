package cli

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/task"
)

func (a *app) logsCommand() *cobra.Command {
	var options client.LogOptions
	var stream string
	cmd := &cobra.Command{
		Use:   "logs ID",
		Short: "Print the output of a task, or of a job's tasks in order",
		Long: `Print the output of a task, or of a job's tasks in order, byte for byte.

Standard output and standard error each go to tierctl's own. One that is
chosen with --stream goes to standard output.`,
		Example: `  tierctl logs -f wiki-7
  tierctl logs --stream stderr --attempt 1 wiki-7 | less
  tierctl logs etl > all.txt`,
		Args: takes(1, 1), ValidArgsFunction: a.completeIDs,
	}
	cmd.Flags().BoolVarP(&options.Follow, "follow", "f", false, "keep printing until the task or job has finished")
	cmd.Flags().IntVar(&options.Attempt, "attempt", 0, "which attempt of a task, from 1 (default the one that counts)")
	cmd.Flags().StringVar(&stream, "stream", "", "only stdout, or only stderr")
	cmd.RunE = a.withWork(func(ctx context.Context, c *client.Client, w work) (err error) {
		var stdout, stderr io.Writer
		switch stream {
		case "":
			stdout, stderr = a.screen.through(a.out), a.screen.through(a.screen.w)
		case "stdout":
			stdout = a.out
		case "stderr":
			stderr = a.out
		default:
			return misusef("--stream: %q is neither stdout nor stderr", stream)
		}
		if options.Follow {
			if c, err = a.target.connect(patiently); err != nil {
				return err
			}
		}
		switch {
		case w.job != nil && options.Attempt != 0:
			return misusef("--attempt is for a task, and %s is a job", w.job.ID)
		case w.job != nil:
			return a.echoJob(ctx, c, *w.job, options.Follow, stdout, stderr)
		case len(w.task.Attempts) == 0 && w.task.State != task.Running:
			a.screen.note("%s has not started; it is %s", w.task.ID, outcome(w.task.State, w.task.Reason, w.task.Message))
		}
		return copyStreams(ctx, c, w.task.ID, options, stdout, stderr)
	})
	return cmd
}
