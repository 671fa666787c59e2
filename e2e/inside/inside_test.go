package inside

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
)

// rig is a coordinator, a branch and a node.
type rig struct {
	*harness.Daemon
	t            *testing.T
	fleet        *harness.Fleet
	branch, node *harness.Daemon
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{t: t, fleet: harness.New(t)}
	// The coordinator is no admin of its tier, so the tier checks its rights too.
	r.branch = r.fleet.Branch("top", "auth.users.ours.token=ours-secret", "auth.users.ours.role=submit", "auth.users.other.token=other-secret", "auth.users.other.role=submit")
	r.node = r.fleet.Node("n1", harness.Under(r.branch), "node.cpu=16")
	r.Daemon = r.fleet.Coordinator("coordinator", harness.Tier("main", r.branch), "tiers.main.token=ours-secret",
		"auth.users.ann.token=ann-secret", "auth.users.ann.role=submit", "auth.users.bob.token=bob-secret", "auth.users.bob.role=submit")
	r.fleet.Start()
	r.AwaitNodes(1)
	return r
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) tierctl(args ...string) *exec.Cmd { return r.fleet.Tierctl(r.Daemon, args...) }

// expect runs a command, and checks its exit code and that its output and errors have a text.
func (r *rig) expect(cmd *exec.Cmd, code int, text string) {
	r.t.Helper()
	out, _ := cmd.CombinedOutput()
	if got := cmd.ProcessState.ExitCode(); got != code || !strings.Contains(string(out), text) {
		r.t.Errorf("%q exited with %d and said %q; want %d and %q", cmd.Args[1:], got, out, code, text)
	}
}

func (r *rig) sleeper(script string) task.Status {
	status := r.Await(r.Submit(harness.Shell(script+"\necho ready; exec sleep 600")), task.Running)
	harness.Eventually(r.t, "the task is ready", func() bool { return r.Output(status.ID) != "" })
	return status
}

// started runs a command that prints a pid first.
func (r *rig) started(cmd *exec.Cmd) (pid int) {
	out, err := cmd.StdoutPipe()
	r.check(err)
	r.check(cmd.Start())
	_, err = fmt.Fscanln(out, &pid)
	r.check(err)
	return pid
}

func (r *rig) ends(pid int) {
	r.t.Helper()
	harness.Eventually(r.t, fmt.Sprint("process ", pid, " has ended"), func() bool { return !harness.Alive(pid) })
}

func TestExecHasTheTasksSurroundings(t *testing.T) {
	r := newRig(t)
	spec := harness.Shell("cat /proc/self/cgroup >cgroup; echo ready; exec sleep 600")
	spec.Env, spec.Resources.Memory = map[string]string{"V": "it's", "LARGE": strings.Repeat("x", 9000)}, 256<<20
	status := r.Await(r.Submit(spec), task.Running)
	harness.Eventually(t, "the task is ready", func() bool { return r.Output(status.ID) != "" })
	r.node.Restart()
	r.AwaitNodes(1)
	r.expect(r.tierctl("exec", status.ID, "--", "sh", "-c", `cmp cgroup /proc/self/cgroup && echo "$PWD $V ${#LARGE} [$1] [$2]" >&2; exit 7`, "sh", "", "a&b\xff"), 7,
		status.TaskDir+" it's 9000 [] [a&b\xff]")
	r.expect(r.tierctl("exec", status.ID, "--", "sh", "-c", "kill -9 $$"), 137, "")
	r.expect(r.tierctl("exec", status.ID, "--", "no-such-program"), 127, "not on the task's PATH")
	r.expect(r.tierctl("exec", "nobody", "--", "true"), 1, "nobody")
	r.expect(r.tierctl("status", status.ID), 0, status.TaskDir)
	r.Do("GET", "/v1/tasks/"+status.ID+"/exec?command=true", "").Want(426)
}

// counted is endless input, which counts how much was taken.
type counted struct{ atomic.Int64 }

func (c *counted) Read(p []byte) (int, error) {
	c.Add(int64(len(p)))
	return len(p), nil
}

func TestLeavingEndsTheCommandAndTheTasksEndDoesToo(t *testing.T) {
	r := newRig(t)
	status := r.sleeper("")
	// It reads nothing, ignores a hangup, and has left its session.
	cmd, input := r.tierctl("exec", "-i", status.ID, "--", "sh", "-c", `trap '' HUP; setsid sleep 600 & echo $!; wait`), &counted{}
	cmd.Stdin = input
	pid := r.started(cmd)
	before := int64(-1)
	harness.Eventually(t, "the input is held back", func() bool {
		r.expect(r.tierctl("exec", status.ID, "--", "true"), 0, "")
		now := input.Load()
		defer func() { before = now }()
		return now == before
	})
	if before > 256<<20 {
		t.Errorf("%d bytes were taken for a command that reads none", before)
	}
	r.check(cmd.Process.Kill())
	_ = cmd.Wait()
	r.ends(pid)
	if !harness.Alive(status.PID) {
		t.Fatal("the task ended with the command")
	}

	var said bytes.Buffer
	cmd = r.tierctl("exec", status.ID, "--", "sh", "-c", "echo $$; exec sleep 600")
	cmd.Stderr = &said
	pid = r.started(cmd)
	r.Do("DELETE", "/v1/tasks/"+status.ID, "").Want(200)
	if err := cmd.Wait(); err == nil {
		t.Errorf("it succeeded, and said %q", &said)
	}
	r.ends(pid)
	r.Await(status.ID, task.Fail)
	r.expect(r.tierctl("exec", status.ID, "--", "true"), 1, "the task has ended")
}

func TestRunStreamsItsInput(t *testing.T) {
	r := newRig(t)
	data := make([]byte, 20<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	with := func(input io.Reader, args ...string) *exec.Cmd {
		cmd := r.tierctl(args...)
		cmd.Stdin = input
		return cmd
	}
	sum := fmt.Sprintf("%x", sha256.Sum256(data))
	r.expect(with(bytes.NewReader(data), "run", "-i", "--", "sha256sum"), 0, sum)
	r.expect(with(bytes.NewReader(data), "exec", "-i", r.sleeper("").ID, "--", "sha256sum"), 0, sum)
	r.expect(with(&counted{}, "run", "-i", "--", "sh", "-c", "head -c 3 | wc -c; exit 4"), 4, "3")
	r.expect(with(nil, "run", "-i", "--", "wc", "-c"), 0, "0")
	r.expect(with(nil, "run", "-i", "--retries", "1", "--", "true"), 2, "input gone")
	r.expect(with(nil, "run", "-i", "--count", "2", "--", "true"), 2, "--count")
	r.expect(with(nil, "run", "-t", "--", "true"), 2, "-t needs -i")

	path := filepath.Join(t.TempDir(), "input")
	r.check(os.WriteFile(path, []byte("left"), 0o600))
	file, err := os.Open(path)
	r.check(err)
	defer file.Close()
	r.expect(with(file, "run", "--", "wc", "-c"), 0, "use -i\n0\n")
	if rest, _ := io.ReadAll(file); string(rest) != "left" {
		t.Errorf("without -i, %q is left of the input", rest)
	}
	// Given a Reader, exec would fill the pipe only after the start, and perhaps after the end.
	piped, writer, err := os.Pipe()
	r.check(err)
	defer piped.Close()
	_, err = writer.WriteString("piped")
	r.check(errors.Join(err, writer.Close()))
	r.expect(with(piped, "run", "--", "true"), 0, "use -i")
	if out, _ := with(strings.NewReader(""), "run", "--", "true").CombinedOutput(); len(out) > 0 {
		t.Errorf("with an empty pipe it said %q", out)
	}
}

func TestInputThatIsCutOffIsNeverTakenForWhole(t *testing.T) {
	r := newRig(t)
	for i, cut := range []func(*exec.Cmd){func(cmd *exec.Cmd) { r.check(cmd.Process.Kill()) }, func(*exec.Cmd) { r.node.Restart() }} {
		id := "cut" + strconv.Itoa(i)
		cmd := r.tierctl("run", "-i", "--id", id, "--", "sh", "-c", "read -r _; echo $$; cat; echo whole")
		input, err := cmd.StdinPipe()
		r.check(err)
		_, err = io.WriteString(input, "a line\n")
		r.check(err)
		r.started(cmd)
		if err := harness.Client(r.Daemon).Feed(t.Context(), id, strings.NewReader("more"), nil); err == nil || !strings.Contains(err.Error(), "another caller") {
			t.Errorf("a second caller got %v", err)
		}
		cut(cmd)
		status := r.Await(id, task.Fail)
		if cmd.Wait() == nil || status.Reason != task.ReasonTerminated || len(status.Attempts) != 1 || strings.Contains(r.Output(id), "whole") {
			t.Errorf("it ended as %+v, and printed %q", status, r.Output(id))
		}
	}
}

func TestCopyStaysInTheTasksDirectory(t *testing.T) {
	r := newRig(t)
	to := t.TempDir()
	id := r.Run(harness.Shell(`mkdir -p out/deep; echo one >out/deep/a; ln -s deep/a out/near; ln -s "$1" out/secret; ln -s ../../.. up; mkfifo out/pipe`, r.node.Config)).ID
	r.expect(r.tierctl("cp", id+":out", to), 0, "")
	r.expect(r.tierctl("cp", id+":out/deep/a", to+"/renamed"), 0, "")
	r.expect(r.tierctl("cp", id+":", to+"/all"), 0, "")
	r.expect(r.tierctl("cp", r.sleeper("echo two >live").ID+":live", to), 0, "")
	r.expect(r.tierctl("cp", r.Run(harness.Shell("true")).ID+":", to), 0, "")
	r.expect(exec.Command("sh", "-c", `cd "$0"; find . ! -type d | LC_ALL=C sort | xargs; cat out/near renamed live`, to), 0,
		"./all/out/deep/a ./all/out/near ./live ./out/deep/a ./out/near ./renamed\none\none\ntwo\n")
	for path, words := range map[string]string{
		"..": "stay inside", r.node.Config: "stay inside", "up/run": "escapes", "out/secret": "cannot be copied", "out/pipe": "cannot be copied", "none": `no "none"`,
	} {
		r.expect(r.tierctl("cp", id+":"+path, to+"/no"), 1, words)
	}
	c := harness.Client(r.Daemon)
	if listing, err := c.TaskListing(t.Context(), id, "out/deep"); err != nil || len(listing.Entries) != 1 || listing.Entries[0].Bytes != 4 {
		t.Errorf("the listing is %+v, %v", listing, err)
	}
	for _, path := range []string{"up", "out/pipe"} {
		r.Do("GET", "/v1/tasks/"+id+"/listing?path="+path, "").Want(422)
	}
}

func TestOnlyOwnersAndAdminsGetInAndEachEntryIsAudited(t *testing.T) {
	r := newRig(t)
	r.DoAs("ann-secret", "POST", "/v1/tasks", `{"id": "anns", "command": ["sleep", "600"]}`).Want(201)
	attempt := r.Await("anns", task.Running).Attempts[0].ID
	for _, route := range []string{"exec?command=true&", "stdin?", "files?", "listing?"} {
		r.DoAs("bob-secret", "GET", "/v1/tasks/anns/"+route, "").Want(403)
		r.branch.DoAs("other-secret", "GET", "/v1/tasks/"+attempt+"/"+route, "").Want(403)
		r.branch.DoAs("other-secret", "GET", "/v1/attempts/"+attempt+"/"+route+"leaf=top/n1", "").Want(403)
	}
	r.DoAs("ann-secret", "GET", "/v1/tasks/anns/files", "").Want(200)
	cmd := r.tierctl("exec", "anns", "--", "sh", "-c", "echo $$; exec sleep 600")
	cmd.Env = append(cmd.Env, "TASKTIER_TOKEN=ann-secret")
	pid := r.started(cmd)
	for _, line := range []string{`user=ann method=GET path=/v1/tasks/anns/exec query=.*command=sh.* status=101`, `user=bob .*/exec .*status=403`, `user=ann .*/files .*status=200`} {
		harness.Eventually(t, "the log has "+line, func() bool { return regexp.MustCompile(line).MatchString(r.Log()) })
	}
	r.Set("auth.users.ann.token=renewed")
	r.Reload()
	r.ends(pid)
	_ = cmd.Wait()
}

func TestExecPassesAFollowerAndTLS(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	f.UseTLS()
	node := f.Node("n1")
	replicas := harness.Replicas(3, f.Coordinator, "coordinator", harness.Tier("main", node))
	f.Start()
	leader := harness.Leader(replicas...)
	id := leader.Await(leader.Submit(harness.Shell("sleep 600")), task.Running).ID
	for _, d := range replicas {
		var out strings.Builder
		harness.Eventually(t, "the replica knows its leader", func() bool { return d.Do("GET", "/v1/tasks/"+id, "").Status == 200 })
		code, err := harness.Client(d).Exec(t.Context(), id, client.Command{Args: []string{"cat"}, Stdin: strings.NewReader("through"), Stdout: &out})
		if code != 0 || err != nil || out.String() != "through" {
			t.Errorf("got %d, %v and %q", code, err, &out)
		}
	}
}
