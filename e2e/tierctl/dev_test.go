package tierctl_test

import (
	"bytes"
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

	"github.com/tasktier/tasktier/internal/cli/devtree"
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
	cmd, ready := u.startDev(args...)
	return cmd, ready()
}

func (u user) startDev(args ...string) (cmd *exec.Cmd, ready func() (dir string)) {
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
	return cmd, func() string {
		var about struct{ Dir string }
		if err := json.NewDecoder(out).Decode(&about); err != nil {
			u.t.Fatal(err)
		}
		return about.Dir
	}
}

// holdUpClearing starts a task that, once it is asked to end, makes the file "ending" and stays
// until release is called.
func (u user) holdUpClearing() (release func()) {
	u.t.Helper()
	release = func() { _ = os.Remove(filepath.Join(u.home, "held")) }
	u.t.Cleanup(release)
	file, spec := filepath.Join(u.home, "holder.json"), `{"dir": `+strconv.Quote(u.home)+`, "kill_grace": "1m",
		"command": ["sh", "-c", "trap 'touch ending' TERM; touch held; while test -e held; do sleep 0.05; done"]}`
	if err := os.WriteFile(file, []byte(spec), 0o600); err != nil {
		u.t.Fatal(err)
	}
	u.run("submit", file)
	u.awaitFile("held")
	return release
}

func (u user) awaitFile(name string) {
	u.t.Helper()
	harness.Eventually(u.t, "the file "+name+" exists", func() bool {
		_, err := os.Stat(filepath.Join(u.home, name))
		return err == nil
	})
}

// announced returns the URL in each notice, oldest first.
func (u user) announced() (urls []string) {
	u.t.Helper()
	for _, file := range ok(filepath.Glob(filepath.Join(u.home, ".cache", "tasktier", "dev", "*.json")))(u.t) {
		var notice devtree.Notice
		for line := range bytes.Lines(ok(os.ReadFile(file))(u.t)) {
			if err := json.Unmarshal(line, &notice); err != nil {
				u.t.Fatal(err)
			}
		}
		urls = append(urls, notice.URL)
	}
	return urls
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
	release := u.holdUpClearing()
	processes := append(u.startTask(), proc.Descendants(dev.Process.Pid)...)
	if err := dev.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	_ = dev.Wait()
	_, ready := u.startDev("--nodes", "0")
	u.awaitFile("ending")
	if urls := u.announced(); len(urls) != 2 || urls[1] != "" {
		t.Errorf("while the old tree is cleared, the notices have %q, and not one of a tree on its way", urls)
	}
	release()
	ready()
	u.wantGone(dir, processes)
	if out := u.run("ls", "-q"); out != "" {
		t.Errorf("the new tree has the tasks %s", out)
	}
}

// The next tree takes the same port, and would be sent the old one's token.
func TestATreeThatIsEndingIsNotCalled(t *testing.T) {
	t.Parallel()
	u := user{t: t, bin: harness.Bin(t), home: t.TempDir()}
	old, _ := u.dev("--nodes", "1")
	release := u.holdUpClearing()
	if err := old.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	u.awaitFile("ending")
	if urls := u.announced(); len(urls) != 1 || urls[0] != "" {
		t.Errorf("the notices have %q", urls)
	}
	var said bytes.Buffer
	early := u.command("ls", "-q")
	early.Stdout, early.Stderr = &said, &said
	if err := early.Start(); err != nil {
		t.Fatal(err)
	}
	u.dev("--nodes", "0")
	release()
	if err := early.Wait(); err != nil || said.Len() > 0 {
		t.Errorf("a command that came just before the next tree: %v\n%s", err, &said)
	}
	if err := old.Wait(); err != nil {
		t.Errorf("the old tree: %v", err)
	}
}
