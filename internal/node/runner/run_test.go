package runner

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/node/peon/protocol"
	"github.com/tasktier/tasktier/internal/runner"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier/leaf"
)

func TestOutcomes(t *testing.T) {
	t.Parallel()
	n := newRig(t, Config{})

	run := n.run(shell("ok", "echo $$; echo oops >&2"), "")
	equal(t, *run.ExitCode, 0)
	equal(t, n.output("ok", runner.Stdout), fmt.Sprintln(run.PID))
	equal(t, n.output("ok", runner.Stderr), "oops\n")
	if run.StartedAt.IsZero() || run.FinishedAt.Before(run.StartedAt) || run.PeakRSSBytes == 0 {
		t.Errorf("times or usage are missing: %+v", run)
	}

	run = n.run(shell("three", "exit 3"), task.ReasonExitCode)
	equal(t, *run.ExitCode, 3)
	equal(t, run.Message, "exited with 3")

	run = n.run(shell("signal", "kill -USR1 0"), task.ReasonSignal)
	equal(t, run.ExitCode, nil)
	equal(t, run.Signal, int(syscall.SIGUSR1))
	equal(t, run.Message, "killed by SIGUSR1")

	slow := sleeper("slow")
	slow.Timeout = 50 * time.Millisecond
	contains(t, n.run(slow, task.ReasonTimeout).Message, "50ms")

	endless := shell("endless", "sleep 0.1")
	endless.Timeout, endless.KillGrace = 1<<63-1, 1<<63-1
	n.run(endless, "")

	equal(t, len(n.peons()), 1)
}

func TestStartFailures(t *testing.T) {
	t.Parallel()
	n, dir := newRig(t, Config{}), t.TempDir()
	must(t, os.WriteFile(dir+"/plain", nil, 0o644))
	must(t, os.WriteFile(dir+"/garbage", []byte("no program"), 0o755))
	must(t, os.WriteFile(dir+"/crlf", []byte("#!/bin/sh\r\ntrue\r\n"), 0o755))
	must(t, os.WriteFile(dir+"/orphan", []byte("#! /no/python -u\n"), 0o755))
	for i, c := range []struct{ program, dir, path, want string }{
		{program: "no-such-program", want: "no-such-program: not on the task's PATH: no such file"},
		{program: "true", path: dir, want: "true: not on the task's PATH"},
		{program: "/no/such", want: "/no/such: no such file or directory"},
		{program: "/" + strings.Repeat("long/", 3000), want: "file name too long"},
		{program: "plain", path: dir, want: "permission denied"},
		{program: "./garbage", dir: dir, want: "does not start with a #! line"},
		{program: "./crlf", dir: dir, want: "LF line ends, not CRLF"},
		{program: "orphan", path: dir, want: "its interpreter /no/python is not"},
		{program: dir + "/plain", want: "it is not executable"},
		{program: dir, want: "it is not a plain file"},
		{program: "true", dir: "/no/such/dir", want: "dir /no/such/dir: no such file or directory"},
		{program: "true", dir: dir + "/plain", want: "not a directory"},
	} {
		l := leaf.Launch{Attempt: fmt.Sprint("a", i), Command: []string{c.program}, Dir: c.dir}
		if c.path != "" {
			l.Env = map[string]string{"PATH": c.path}
		}
		run := n.run(l, task.ReasonStartFailed)
		contains(t, run.Message, c.want)
		equal(t, run.ExitCode, nil)
	}
	must(t, os.WriteFile(dir+"/mine", []byte("#!/bin/sh\necho \"$PWD\" \"$@\"\n"), 0o755))
	n.run(leaf.Launch{Attempt: "own", Command: []string{"mine", "$HOME; *", "\xff"}, Dir: dir, Env: map[string]string{"PATH": "/nowhere:."}}, "")
	equal(t, n.output("own", runner.Stdout), dir+" $HOME; * \xff\n")
}

func TestEnvironmentHoldsNothingOfTheDaemons(t *testing.T) {
	t.Parallel()
	leaked, err := syscall.Open(os.DevNull, syscall.O_RDONLY, 0) // as a shell's redirection leaves one
	must(t, err)
	defer syscall.Close(leaked)
	n := newRig(t, Config{})

	n.run(leaf.Launch{Attempt: "env", Command: []string{"env"}, Env: map[string]string{"A": "b=c", "TASK_DIR": "/mine", "HOME": "/h"}}, "")
	got := strings.Fields(n.output("env", runner.Stdout))
	slices.Sort(got)
	dir := n.layout.Task("env")
	equal(t, strings.Join(got, " "), "A=b=c HOME=/h PATH="+defaultPath+" TASK_DIR="+dir+" TASK_RESULT="+dir+"/.task-result")

	n.run(leaf.Launch{Attempt: "slack", Command: []string{"cat", "/proc/self/timerslack_ns"}}, "")
	equal(t, n.output("slack", runner.Stdout), "50000\n")

	n.run(shell("fds", `ls /proc/$$/fd; cat; [ -d "$HOME" ]`), "")
	equal(t, n.output("fds", runner.Stdout), "0\n1\n2\n")
}

func TestInputsOfAnySize(t *testing.T) {
	t.Parallel()
	n := newRig(t, Config{})
	l := shell("in", `wc -l <"$TASK_INPUTS"; wc -c <"$TASK_UPSTREAM"; ls -A`)
	l.Inputs, l.Upstream = []byte(strings.Repeat("a name\n", 500_000)), []byte{}
	n.run(l, "")
	equal(t, n.output("in", runner.Stdout), "500000\n0\n")
	equal(t, exists(n.layout.File("in", protocol.Inputs)), false)
	n.run(shell("next", `[ -z "$TASK_INPUTS" ]`), "")
}

func TestResults(t *testing.T) {
	t.Parallel()
	n, secret := newRig(t, Config{}), filepath.Join(t.TempDir(), "secret")
	must(t, os.WriteFile(secret, []byte(`"secret"`), 0o600))
	digits := func(count int) string { return fmt.Sprintf(`head -c %d /dev/zero | tr '\0' 1 >`, count) }
	for i, c := range []struct{ script, result, message string }{
		{`echo '{"rows": 3}' >`, `{"rows":3}`, ""},
		{`: >`, "", ""},
		{digits(task.MaxResultBytes), strings.Repeat("1", task.MaxResultBytes), ""},
		{digits(task.MaxResultBytes + 1), "", "larger than 4 KiB"},
		{`echo '{rows}' >`, "", "not JSON"},
		{`printf '"\377"' >`, "", "not UTF-8"},
		{`ln -s ` + secret, "", "not a plain file"},
		{`mkfifo`, "", "not a plain file"},
		{`mkdir`, "", "not a plain file"},
	} {
		run := n.run(shell(fmt.Sprint("r", i), c.script+` "$TASK_RESULT"`), "")
		equal(t, string(run.Result), c.result)
		contains(t, run.Message, c.message)
		equal(t, run.Message == "", c.message == "")
	}
}

func TestEveryTaskGetsAFreshDirectory(t *testing.T) {
	t.Parallel()
	n := newRig(t, Config{})
	const fresh = `[ "$PWD" = "$TASK_DIR" ] && [ -z "$(ls -A)" ] && [ "$(stat -c %a .)" = 700 ] && `
	for i, deed := range []string{"true", "touch file", "true", "chmod 777 .", `rmdir "$PWD"`, "mkdir -p a/b; chmod 500 a", "true", "true"} {
		n.run(shell(fmt.Sprint("d", i), fresh+deed), "")
	}
	equal(t, exists(n.layout.Task("d1")+"/file"), true)
	equal(t, exists(n.layout.Task("d6")), false)
	files, _ := os.ReadDir(n.layout.Files())
	equal(t, len(files), 0)

	n.run(shell("loud", "echo a; echo b >&2; touch c"), "")
	for _, id := range []string{"d1", "d3", "d4", "d5", "loud", "unknown"} {
		n.Remove(leaf.Remove{Attempt: id})
	}
	n.until("nothing is left", func() bool {
		dirs, _ := os.ReadDir(n.layout.Tasks())
		files, _ := os.ReadDir(n.layout.Files())
		return len(dirs)+len(files) == 0
	})
}

func TestManyAtOnceInALongDirectory(t *testing.T) {
	t.Parallel()
	n := newRig(t, Config{DataDir: filepath.Join(t.TempDir(), strings.Repeat("long", 50))})
	const count, slots = 300, 8
	for i := range count + slots {
		if done := i - slots; done >= 0 {
			id := fmt.Sprint("m", done)
			n.ends(id, "")
			n.Release(leaf.Release{Attempt: id})
			equal(t, n.output(id, runner.Stdout), id+"\n")
		}
		if i < count {
			n.Launch(shell(fmt.Sprint("m", i), `basename "$PWD"`))
		}
	}
	if peons := len(n.peons()); peons > slots+maxSpawning {
		t.Errorf("%d peons for %d slots", peons, slots)
	}
}

func TestIdlePeonsRetire(t *testing.T) {
	t.Parallel()
	n := newRig(t, Config{IdleAfter: 50 * time.Millisecond})
	n.Launch(shell("a", "true"))
	n.ends("a", "")
	name, process := n.peonOf("a")
	cgroups := cgroupsOf(&peon{name: name, entry: n.peons()[name]})
	n.Release(leaf.Release{Attempt: "a"})
	n.gone(process)
	n.until("its directory is gone", func() bool { return len(n.peons()) == 0 })
	equal(t, exists(n.layout.Task("a")), false)
	t.Run("with their cgroups", func(t *testing.T) {
		n.skipWithoutCgroups(t)
		equal(t, len(cgroups) > 0, true)
		equal(t, slices.ContainsFunc(cgroups, exists), false)
	})
	n.run(shell("b", "true"), "")
}

func TestSignalsThatTheDaemonIgnoresReachTasks(t *testing.T) {
	t.Parallel()
	underNohup := filepath.Join(t.TempDir(), "peon")
	script := fmt.Sprintf(`printf '#!/bin/sh\ntrap "" HUP INT TSTP\nexec %s "$@"\n' >%s && chmod +x %[2]s`, peonProgram, underNohup)
	must(t, exec.Command("sh", "-c", script).Run())
	n := newRig(t, Config{Peon: underNohup})
	n.run(leaf.Launch{Attempt: "a", Command: []string{"grep", "SigIgn", "/proc/self/status"}}, "")
	equal(t, n.output("a", runner.Stdout), "SigIgn:\t0000000000000000\n")
}

func TestAPeonThatHasGrownIsReplaced(t *testing.T) {
	t.Parallel()
	n, peons := newRig(t, Config{}), map[string]bool{}
	for i := range 12 {
		l := shell(fmt.Sprint("a", i), "true")
		l.Env = map[string]string{"BULK": strings.Repeat("x", 30_000)}
		n.Launch(l)
		n.ends(l.Attempt, "")
		name, _ := n.peonOf(l.Attempt)
		peons[name] = true
		n.Release(leaf.Release{Attempt: l.Attempt})
	}
	if len(peons) < 2 || len(peons) > 6 {
		t.Errorf("12 tasks took %d peons", len(peons))
	}
	n.until("the old ones are gone", func() bool { return len(n.peons()) <= 1 })
}
