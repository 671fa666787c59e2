package proc

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
)

// family starts a shell, under a name that mimics a stat line, with one child.
func family(t *testing.T) (*exec.Cmd, Process) {
	t.Helper()
	name := filepath.Join(t.TempDir(), "a) Z 1 (b")
	if err := os.Symlink("/bin/sh", name); err != nil {
		t.Fatal(err)
	}
	shell := exec.Command(name, "-c", "sleep 600 & echo; wait")
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	out, _ := shell.StdoutPipe()
	if err := shell.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if shell.ProcessState == nil {
			_ = syscall.Kill(-shell.Process.Pid, syscall.SIGKILL)
			_ = shell.Wait()
		}
	})
	_, _ = bufio.NewReader(out).ReadString('\n')
	p, found := Find(shell.Process.Pid)
	if !found || p.Parent != os.Getpid() || p.Group != p.PID || p.Dead || p.RSSBytes == 0 {
		t.Fatalf("read %+v", p)
	}
	return shell, p
}

func TestBothWaysOfFindingChildrenAgree(t *testing.T) {
	_, parent := family(t)
	below, scanned := Descendants(parent.PID), scannedChildren()(parent.PID)
	if len(below) != 1 || len(scanned) != 1 || below[0].ID != scanned[0].ID {
		t.Errorf("found %+v and %+v", below, scanned)
	}
}

func TestOnlyTheVeryProcessIsSignalled(t *testing.T) {
	shell, parent := family(t)
	child := Descendants(parent.PID)[0]
	defer child.Signal(syscall.SIGKILL)
	ID{PID: parent.PID, Start: parent.Start - 1}.Signal(syscall.SIGKILL)
	parent.Signal(syscall.SIGTERM)
	_ = shell.Wait()
	if got := shell.ProcessState.Sys().(syscall.WaitStatus).Signal(); got != syscall.SIGTERM || parent.Alive() {
		t.Errorf("it ended by %v", got)
	}
}

func TestMarkedFindsAFamilyAndNoOther(t *testing.T) {
	_, parent := family(t)
	family(t)
	mark := 1<<60 + int64(parent.PID)
	if err := Mark(parent.PID, mark); err != nil {
		t.Fatal(err)
	}
	if got := Marked(mark); len(got) != 2 || !slices.Contains(got, parent.ID) || !slices.Contains(got, Descendants(parent.PID)[0].ID) {
		t.Errorf("found %v", got)
	}
}
