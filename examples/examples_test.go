package examples

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/internal/cli/devtree"
	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
)

// local is the tree that tierctl dev starts, with one node in each zone.
type local struct {
	*devtree.Tree
	t *testing.T
}

func startLocal(t *testing.T) local {
	t.Helper()
	tree, err := devtree.Start(t.Context(), devtree.Options{Bin: harness.Bin(t), Zones: 2, Nodes: 1, Settings: []string{"node.cpu=2"}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := errors.Join(tree.Check(), tree.Stop()); err != nil {
			t.Error(err)
		}
	})
	return local{tree, t}
}

// run returns all that a program printed, once it has succeeded.
func (l local) run(program string, args ...string) string {
	l.t.Helper()
	cmd := exec.CommandContext(l.t.Context(), program, args...)
	cmd.Env = append(harness.Environ(), "TASKTIER_URL="+l.URL, "TASKTIER_TOKEN="+l.Token, "CGO_ENABLED=0")
	output, err := cmd.CombinedOutput()
	if err != nil {
		l.t.Fatalf("%s %q: %v\n%s", program, args, err, output)
	}
	return string(output)
}

func (l local) goRun(args ...string) string {
	l.t.Helper()
	return l.run("go", append([]string{"run", "-trimpath", "-buildvcs=false"}, args...)...)
}

func (l local) tierctl(args ...string) string {
	l.t.Helper()
	return l.run(filepath.Join(harness.Bin(l.t), "tierctl"), args...)
}

// token waits until a task's attempt has printed its lock token.
func (l local) token(id string, attempt int) (token int) {
	l.t.Helper()
	harness.Eventually(l.t, fmt.Sprintf("attempt %d of %s has a token", attempt, id), func() bool {
		var output strings.Builder
		if l.Client.Logs(l.t.Context(), id, client.LogOptions{Attempt: attempt}, &output) != nil {
			return false
		}
		_, err := fmt.Sscanf(output.String(), "token %d ", &token)
		return err == nil
	})
	return token
}

func (l local) task(id string) task.Status {
	l.t.Helper()
	status, err := l.Client.Task(l.t.Context(), id)
	if err != nil {
		l.t.Fatal(err)
	}
	return status
}

func wantMatch(t *testing.T, output, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(output) {
		t.Errorf("the output does not match %s:\n%s", pattern, output)
	}
}

func TestWordCount(t *testing.T) {
	t.Parallel()
	l, dir := startLocal(t), t.TempDir()
	args := []string{"./wordcount", "-target", "30", "-words", "4", "-top", "4"}
	// The first two files share a map task, with 5 entries. The others have 4.
	for i, text := range []string{"The cat sat.", "The dog ran.", "the cat, the DOG, and the cat", ""} {
		args = append(args, filepath.Join(dir, fmt.Sprint("part ", i)))
		if err := os.WriteFile(args[len(args)-1], []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	wantMatch(t, l.goRun(args...), `wrote 9 entries, so the reduce stage gets 3 tasks\n5 the\n3 cat\n2 dog\n1 and\n$`)
}

func TestIngestion(t *testing.T) {
	t.Parallel()
	l := startLocal(t)
	l.tierctl("submit", "ingestion/batch.yaml")
	before := l.token("reindex", 1)

	l.tierctl("submit", "--wait", "ingestion/realtime.yaml")
	wantMatch(t, l.tierctl("why", "reindex"), `waits for the lock "wiki", which ingest\.`)
	revoked := l.task("reindex").Attempts[0]
	if revoked.Reason != task.ReasonLockRevoked {
		t.Errorf("the batch task's first attempt is %+v", revoked)
	}
	service, err := l.Client.Service(t.Context(), "ingest")
	if err != nil {
		t.Fatal(err)
	}
	zones, highest := map[string]bool{}, 0
	for _, instance := range service.Instances {
		replica, token := l.task(instance.Task), l.token(instance.Task, 1)
		zones[filepath.Dir(replica.Path)], highest = true, max(highest, token)
		if token <= before || replica.StartedAt.Before(revoked.FinishedAt) {
			t.Errorf("a replica started at %v with token %d; token %d was held until %v", replica.StartedAt, token, before, revoked.FinishedAt)
		}
	}
	if len(zones) != 2 {
		t.Errorf("the replicas are in %v", zones)
	}

	l.tierctl("service", "delete", "ingest")
	if after := l.token("reindex", 2); after <= highest {
		t.Errorf("the token went from %d to %d", highest, after)
	}
}

func TestWebService(t *testing.T) {
	t.Parallel()
	wantMatch(t, startLocal(t).goRun("./webservice", "-replicas", "2"), `v1 answered [1-9]\d+, v2 answered [1-9]\d+, and 0 failed\n$`)
}
