package tierctl_test

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
)

// ok(f())(t) is the value of f, or ends the test at its error.
func ok[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// TestTheClientDrivesAnOpenJob covers the calls that no tierctl command makes.
func TestTheClientDrivesAnOpenJob(t *testing.T) {
	t.Parallel()
	f, ctx := harness.New(t), t.Context()
	c := harness.Client(f.Coordinator("main", harness.Tier("t", f.Node("n1").Start())).Start())
	if err := c.Ready(ctx); err != nil {
		t.Fatal(err)
	}
	id := ok(c.SubmitJob(ctx, task.Job{Open: true}))(t).ID
	ok(c.PutStage(ctx, id, task.Stage{Name: "scan", Task: harness.Shell(`cat "$TASK_INPUTS"`), MaxInputs: 2}))(t)
	ok(c.PutStage(ctx, id, task.Stage{Name: "unwanted", Task: harness.Shell("false"), After: []string{"scan"}}))(t)
	ok(c.PutStage(ctx, id, task.Stage{Name: "endless", Task: harness.Shell("exec sleep 600")}))(t)
	if err := c.DeleteStage(ctx, id, "unwanted"); err != nil {
		t.Fatal(err)
	}
	ok(c.AddInputs(ctx, id, "scan", task.Inputs{Inputs: []task.Input{{Name: "a"}, {Name: "b"}}, Sealed: true}))(t)
	ok(c.FinishStage(ctx, id, "endless"))(t)
	ok(c.CloseJob(ctx, id))(t)
	if job := ok(c.WaitJob(ctx, id))(t); job.State != task.Success || len(job.Stages) != 2 {
		t.Errorf("the job is %+v", job)
	}
	var out strings.Builder
	if err := c.Logs(ctx, id+".scan.0", client.LogOptions{}, &out); err != nil || out.String() != "a\nb\n" {
		t.Errorf("the output is %q, %v", out.String(), err)
	}
	if _, err := c.PutStage(ctx, id, task.Stage{Name: "late", Task: harness.Shell("true")}); !errors.Is(err, task.ErrConflict) {
		t.Errorf("a stage for a closed job gave %v", err)
	}

	holder := ok(c.Submit(ctx, task.Spec{Command: []string{"sleep", "600"}, Rerun: new(false), Locks: []task.Lock{{Name: "l"}}}))(t).ID
	ok(c.Poll(ctx, holder, task.Running, harness.Patience))(t)
	if locks := ok(c.Locks(ctx))(t); len(locks.Holders) != 1 || locks.Holders[0].Task != holder {
		t.Errorf("the locks are %+v", locks)
	}
	ok(c.Preempt(ctx, holder))(t)
	if status := ok(c.Wait(ctx, holder))(t); status.Reason != task.ReasonPreempted {
		t.Errorf("the preempted task is %+v", status)
	}
	if routes := ok(c.Routes(ctx))(t); len(routes) != 1 || routes[0].Name != "default" {
		t.Errorf("the routes are %+v", routes)
	}
}

func TestRunLosesNoByteWhenItsNodeMasterAndLeaderAreKilled(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	node := f.Node("n1").Start()
	replicas := harness.Replicas(3, f.Coordinator, "main", harness.Tier("t", node))
	for _, d := range replicas {
		d.Start()
	}
	leader := harness.Leader(replicas...)
	tierctl := func(args ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), filepath.Join(harness.Bin(t), "tierctl"), args...)
		cmd.Env = []string{"HOME=" + f.Dir, "GORACE=" + os.Getenv("GORACE"), "TASKTIER_TOKEN=" + f.Token, "TASKTIER_URL=" + leader.URL + "," + replicas[0].URL + "," + replicas[1].URL}
		cmd.Stderr = t.Output()
		return cmd
	}
	cue := filepath.Join(f.Dir, "cue")
	run := tierctl("run", "--", "sh", "-c", `printf one; until [ -e "$0" ]; do sleep 0.05; done; printf two; exit 5`, cue)
	out := ok(run.StdoutPipe())(t)
	if err := run.Start(); err != nil {
		t.Fatal(err)
	}
	first := ok(io.ReadAll(io.LimitReader(out, 3)))(t)
	node.Kill()
	leader.Kill()
	if err := os.WriteFile(cue, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	node.Start()
	rest := ok(io.ReadAll(out))(t)
	if err := run.Wait(); run.ProcessState.ExitCode() != 5 || string(first)+string(rest) != "onetwo" {
		t.Errorf("tierctl printed %s%s, and ended with %v", first, rest, err)
	}

	if left := string(ok(tierctl("replicas", "remove", leader.URL).Output())(t)); strings.Contains(left, leader.URL) || strings.Count(left, "http://") != 2 {
		t.Errorf("the replicas left are:\n%s", left)
	}
	if err := os.RemoveAll(leader.DataDir); err != nil {
		t.Fatal(err)
	}
	leader.Start()
	if all := string(ok(tierctl("replicas", "add", leader.URL).Output())(t)); strings.Count(all, "http://") != 3 {
		t.Errorf("with the wiped one added, the replicas are:\n%s", all)
	}
}
