// Demo checksums a directory's Go files as one array job on a local tree of real daemons. Midway it
// kills a node master and starts it again, and then checks that no task was lost or run twice.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/tasktier/tasktier/internal/cli/devtree"
	"github.com/tasktier/tasktier/internal/cli/progress"
	"github.com/tasktier/tasktier/task"
)

const (
	jobID = "checksum"
	// script first notes that it started, in a file that Tasktier knows nothing of.
	script = `echo "$TASK_INDEX" >>"$STARTS" && sum=$(sha256sum <"$1") && printf '"%s"' "${sum%% *}" >"$TASK_RESULT"`

	victim = "n1"
	outage = time.Second
)

func main() {
	bin := flag.String("bin", "bin", "the directory of the four programs")
	dir := flag.String("dir", ".", "the directory whose .go files to checksum")
	flag.Parse()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, *bin, *dir)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "\ndemo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, bin, dir string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Minute)
	defer cancel()
	files, err := goFiles(dir)
	if err != nil {
		return err
	}
	fmt.Println("Starting a coordinator, a cluster and two zones of two nodes.")
	tree, err := devtree.Start(ctx, devtree.Options{Bin: bin, Zones: 2, Nodes: 2, Settings: []string{"node.cpu=4"}})
	if err != nil {
		return err
	}
	defer func() {
		if err = errors.Join(err, tree.Stop()); err == nil {
			fmt.Println("The tree has ended, and nothing is left running.")
		}
	}()
	fmt.Printf("Checksumming the %d .go files of %s, one task each.\n\n", len(files), dir)
	starts := filepath.Join(tree.Dir, "starts")
	stage := task.Stage{Name: "sum", Task: task.Spec{Command: []string{"sh", "-c", script, "sh"}, Env: map[string]string{"STARTS": starts}}}
	for _, file := range files {
		stage.Partitions = append(stage.Partitions, task.Partition{Args: []string{file}})
	}
	witness, err := startWitness(ctx, tree)
	if err != nil {
		return err
	}
	began := time.Now()
	if _, err := tree.Client.SubmitJob(ctx, task.Job{ID: jobID, Stages: []task.Stage{stage}}); err != nil {
		return err
	}
	if err := runThroughOutage(ctx, tree, witness, len(files)); err != nil {
		return err
	}
	took := time.Since(began)
	if err := printTree(ctx, bin, tree); err != nil {
		return err
	}
	if err := errors.Join(checkResults(ctx, tree.Client, files), checkStarts(starts, len(files))); err != nil {
		return err
	}
	fmt.Printf("%d tasks in %.1f s, the outage included: %.0f tasks a second.\n", len(files), took.Seconds(), float64(len(files))/took.Seconds())
	return nil
}

func runThroughOutage(ctx context.Context, tree *devtree.Tree, witness witness, tasks int) error {
	w := &watcher{tree: tree, live: term.IsTerminal(int(os.Stdout.Fd()))}
	node := tree.Daemon(victim)
	if err := w.until(ctx, func(c task.Counts) bool { return c.Success >= tasks/2 }); err != nil {
		return err
	}
	if w.job.State.Final() {
		return fmt.Errorf("the job ended %s before a node master could be killed: %+v", w.job.State, w.job.Stages)
	}
	node.Kill()
	w.say("Killed the node master of %s (pid %d) with SIGKILL. Its peons keep its tasks.", victim, node.PID())
	if err := witness.release(); err != nil {
		return err
	}
	back := time.Now().Add(outage)
	if err := w.until(ctx, func(task.Counts) bool { return time.Now().After(back) }); err != nil {
		return err
	}
	if err := node.Start(ctx); err != nil {
		return err
	}
	w.say("Started it again (pid %d). It adopts the peons.", node.PID())
	proof, err := witness.check(ctx)
	if err != nil {
		return err
	}
	w.say("%s", proof)
	if err := w.until(ctx, func(task.Counts) bool { return false }); err != nil {
		return err
	}
	w.say("%s\n", progress.Bar(w.job.Counts))
	return nil
}

// watcher shows the job's progress: as a moving bar on a terminal, and elsewhere at each tenth.
type watcher struct {
	tree  *devtree.Tree
	live  bool
	job   task.JobStatus
	tenth int
}

// until returns once the job is final, or its counts are enough.
func (w *watcher) until(ctx context.Context, enough func(task.Counts) bool) (err error) {
	for {
		if w.job, err = w.tree.Client.PollJob(ctx, jobID, 100*time.Millisecond); err != nil || w.job.State.Final() {
			return err
		}
		counts := w.job.Counts
		if tenth := 10 * counts.Success / progress.Total(counts); w.live {
			fmt.Print("\r\x1b[K", progress.Bar(counts))
		} else if tenth > w.tenth {
			w.tenth = tenth
			fmt.Println(progress.Bar(counts))
		}
		if enough(counts) {
			return nil
		}
	}
}

func (w *watcher) say(format string, args ...any) {
	if w.live {
		fmt.Print("\r\x1b[K")
	}
	fmt.Printf(format+"\n", args...)
}

func printTree(ctx context.Context, bin string, tree *devtree.Tree) error {
	tierctl, err := filepath.Abs(filepath.Join(bin, "tierctl"))
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, tierctl, "tree")
	cmd.Env = []string{"TASKTIER_URL=" + tree.URL, "TASKTIER_TOKEN=" + tree.Token}
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	defer fmt.Println()
	return cmd.Run()
}
