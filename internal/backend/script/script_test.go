package script

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/backend/managed"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier/leaf"
)

// Compute nodes differ in their /bin/sh, and managers in whether the script leads a process group.
func TestEveryShellGivesTheSameVerdict(t *testing.T) {
	const text = "it's \"$(a)\" \\ \x01\r\n"
	for _, c := range []struct {
		command []string
		timeout time.Duration
		reason  task.Reason
	}{
		{[]string{"sh", "-c", `[ "$1" = "$V" ] && [ "$(cat "$TASK_INPUTS"; echo .)" = "$V." ]`, "sh", text}, time.Hour, ""},
		{[]string{"sh", "-c", "exit 143"}, 0, task.ReasonExitCode},
		{[]string{"sh", "-c", "kill -s TERM $$"}, 0, task.ReasonSignal},
		{[]string{"sh", "-c", "kill -s KILL $$"}, 0, task.ReasonSignal},
		{[]string{"no-such-program"}, 0, task.ReasonStartFailed},
		{[]string{"sleep", "60"}, 100 * time.Millisecond, task.ReasonTimeout},
	} {
		for _, shell := range []string{"sh", "bash"} {
			path, _ := exec.LookPath(shell)
			sh := filepath.Join(t.TempDir(), "sh")
			if err := os.Symlink(cmp.Or(path, "/bin/sh"), sh); err != nil {
				t.Fatal(err)
			}
			w := managed.Work{Launch: leaf.Launch{Command: c.command, Env: map[string]string{"V": text}, Inputs: []byte(text), Timeout: c.timeout, KillGrace: time.Second}}
			dir := t.TempDir()
			if err := os.WriteFile(filepath.Join(dir, "script"), []byte(strings.ReplaceAll(string(Render(w, Options{})), "/bin/sh", sh)), 0o600); err != nil {
				t.Fatal(err)
			}
			run := exec.Command(sh, "script")
			run.Dir, run.SysProcAttr = dir, &syscall.SysProcAttr{Setpgid: shell == "sh"}
			said, _ := run.CombinedOutput()
			verdict, _ := os.ReadFile(filepath.Join(dir, "end"))
			if end := Judge(string(verdict), managed.Ending{}); !end.State.Final() || end.Reason != c.reason {
				t.Errorf("under %s, %q gave %q and said %q", shell, c.command, verdict, said)
			}
		}
	}
}

func TestARelativeDirIsMadeBelowTaskDir(t *testing.T) {
	launch := leaf.Launch{Command: []string{"sh", "-c", `[ . -ef "$TASK_DIR/it's/b" ]`}, Dir: "it's/b"}
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "script"), Render(managed.Work{Launch: launch}, Options{}), 0o600); err != nil {
		t.Fatal(err)
	}
	run := exec.Command("sh", "script")
	run.Dir, run.SysProcAttr = dir, &syscall.SysProcAttr{Setpgid: true}
	if said, err := run.CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, said)
	}
}
