package tierctl_test

import (
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/node/peon/proc"
	"github.com/tasktier/tasktier/internal/testkit/harness"
)

// user runs tierctl with a home and a temporary directory of its own, and no settings.
type user struct {
	t         *testing.T
	bin, home string
}

func (u user) command(args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(u.bin, "tierctl"), args...)
	cmd.Env = []string{"HOME=" + u.home, "TMPDIR=" + u.home, "PATH=" + os.Getenv("PATH"), "GORACE=" + os.Getenv("GORACE"), "TASKTIER_NAME=meant-for-another-daemon"}
	return cmd
}

func (u user) run(args ...string) string {
	u.t.Helper()
	out, err := u.command(args...).CombinedOutput()
	if err != nil {
		u.t.Fatalf("tierctl %q: %v\n%s", args, err, out)
	}
	return string(out)
}

// dev returns once the tree is ready.
func (u user) dev(args ...string) (cmd *exec.Cmd, dir string) {
	u.t.Helper()
	cmd = u.command(append([]string{"dev", "--json", "--port", "0", "--zones", "1"}, args...)...)
	cmd.Stderr = u.t.Output()
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		u.t.Fatal(err)
	}
	u.t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
	})
	var about struct{ Dir string }
	if err := json.NewDecoder(out).Decode(&about); err != nil {
		u.t.Fatal(err)
	}
	return cmd, about.Dir
}

// startTask returns the processes of a task that has a detached child, its peon first.
func (u user) startTask() []proc.Process {
	u.t.Helper()
	u.run("run", "--detach", "--id", "long", "--", "sh", "-c", "setsid sleep 600 & echo up; wait")
	for deadline := time.Now().Add(time.Minute); !strings.HasPrefix(u.run("logs", "long"), "up"); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			u.t.Fatal(u.run("why", "long"))
		}
	}
	var status struct{ PID int }
	if err := json.Unmarshal([]byte(u.run("status", "--json", "long")), &status); err != nil {
		u.t.Fatal(err)
	}
	shell, _ := proc.Find(status.PID)
	peon, found := proc.Find(shell.Parent)
	if !found {
		u.t.Fatalf("the task with pid %d has no peon", status.PID)
	}
	return append([]proc.Process{peon}, proc.Descendants(peon.PID)...)
}

func (u user) wantGone(dir string, processes []proc.Process) {
	u.t.Helper()
	for _, p := range processes {
		if p.Alive() {
			u.t.Errorf("%d is still running: %q", p.PID, proc.ReadFile("/proc/"+strconv.Itoa(p.PID)+"/cmdline", nil))
		}
	}
	if _, err := os.Stat(dir); err == nil {
		u.t.Errorf("%s is still there", dir)
	}
}

func TestCtrlCEndsADevTreeWithItsPoolAndTasks(t *testing.T) {
	t.Parallel()
	u := user{t: t, bin: harness.Bin(t), home: t.TempDir()}
	dev, dir := u.dev("--nodes", "0", "--pool-max", "1")
	processes := u.startTask()
	poolNode, _ := proc.Find(processes[0].Parent)
	processes = append(append(processes, poolNode), proc.Descendants(dev.Process.Pid)...)
	if pool := u.run("pool"); !strings.Contains(pool, "cluster/az-a") {
		t.Errorf("the pools are:\n%s", pool)
	}
	follower := u.command("logs", "--follow", "long")
	followed := ok(follower.StdoutPipe())(t)
	follower.Stderr = follower.Stdout
	if err := follower.Start(); err != nil {
		t.Fatal(err)
	}
	ok(io.ReadFull(followed, make([]byte, len("up\n"))))(t)
	if err := dev.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	if err := dev.Wait(); err != nil {
		t.Errorf("tierctl dev: %v", err)
	}
	u.wantGone(dir, processes)
	if said := string(ok(io.ReadAll(followed))(t)); follower.Wait() == nil || !strings.Contains(said, "the local tree has ended") {
		t.Errorf("tierctl logs ended with %q", said)
	}
	if out, _ := u.command("ls").CombinedOutput(); !strings.Contains(string(out), "no daemon to call") {
		t.Errorf("afterwards, ls says %s", out)
	}
}

func TestTheNextDevClearsAwayOneThatWasKilled(t *testing.T) {
	t.Parallel()
	u := user{t: t, bin: harness.Bin(t), home: t.TempDir()}
	dev, dir := u.dev("--nodes", "1")
	processes := append(u.startTask(), proc.Descendants(dev.Process.Pid)...)
	if err := dev.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	_ = dev.Wait()
	u.dev("--nodes", "0")
	u.wantGone(dir, processes)
	if out := u.run("ls", "-q"); out != "" {
		t.Errorf("the new tree has the tasks %s", out)
	}
}
