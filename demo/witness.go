package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/internal/cli/devtree"
	"github.com/tasktier/tasktier/task"
)

// witness is a task that is sure to end while its node has no master. The checksums are so brief
// that the kill may catch none of them.
type witness struct {
	client *client.Client
	cue    string
	status task.Status
}

const witnessScript = `until [ -e "$1" ]; do sleep 0.05; done; echo "no master here"; exit 7`

// startWitness returns once the task runs on the victim.
func startWitness(ctx context.Context, tree *devtree.Tree) (w witness, err error) {
	w = witness{client: tree.Client, cue: filepath.Join(tree.Dir, "cue")}
	w.status, err = w.client.Submit(ctx, task.Spec{
		Command: []string{"sh", "-c", witnessScript, "sh", w.cue}, Placement: &task.Placement{Node: victim},
	})
	for err == nil && w.status.State == task.Pending {
		w.status, err = w.client.Poll(ctx, w.status.ID, task.Running, 10*time.Second)
	}
	return w, err
}

func (w witness) release() error { return os.WriteFile(w.cue, nil, 0o600) }

// check returns what the witness proved.
func (w witness) check(ctx context.Context) (string, error) {
	ended, err := w.client.Wait(ctx, w.status.ID)
	if err != nil {
		return "", err
	}
	var output strings.Builder
	if err := w.client.Logs(ctx, ended.ID, client.LogOptions{}, &output); err != nil {
		return "", err
	}
	if len(ended.Attempts) != 1 || ended.ExitCode == nil || *ended.ExitCode != 7 || output.String() != "no master here\n" {
		return "", fmt.Errorf("a task that outlived its master should have exited with 7, once; it printed %q and is %+v", output.String(), ended)
	}
	return fmt.Sprintf("A task (pid %d) that was told to end meanwhile has its true exit code, %d, and its output.", w.status.PID, *ended.ExitCode), nil
}
