package runner

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/tasktier/tasktier/tier/leaf"
)

// It is not parallel, since it lowers the whole process's limit on open files.
func TestADeepDirectoryIsRemovedAndHoldsUpNoOther(t *testing.T) {
	n := newRig(t, Config{})
	for _, id := range []string{"deep", "plain"} {
		n.run(shell(id, "touch file"), "")
	}
	fd, err := syscall.Open(n.layout.Task("deep"), syscall.O_RDONLY, 0)
	must(t, err)
	for range 21_000 {
		must(t, syscall.Mkdirat(fd, "d", 0o700))
		below, err := syscall.Openat(fd, "d", syscall.O_RDONLY, 0)
		must(t, errors.Join(err, syscall.Close(fd)))
		fd = below
	}
	var limit syscall.Rlimit
	must(t, errors.Join(syscall.Close(fd), syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit)))
	must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 256, Max: limit.Max}))
	defer func() { must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)) }()

	n.Remove(leaf.Remove{Attempt: "deep"})
	n.Remove(leaf.Remove{Attempt: "plain"})
	n.until("both are gone", func() bool { return !exists(n.layout.Task("plain")) && !exists(n.layout.Task("deep")) })
}

func TestATaskThatFillsTheDiskStillReturnsItsResult(t *testing.T) {
	if os.Getenv("TEST_OWN_MOUNTS") == "" && rerunWithOwnMounts(t) {
		return
	}
	dir := t.TempDir()
	if os.Getenv("TEST_OWN_MOUNTS") == "" || syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=4m") != nil {
		t.Skip("a full disk needs the right to mount one")
	}
	t.Cleanup(func() { _ = syscall.Unmount(dir, syscall.MNT_DETACH) })
	n := newRig(t, Config{DataDir: dir})

	target := strings.TrimSpace(string(n.run(shell("link", `echo "\"$(readlink "$TASK_RESULT")\"" >"$TASK_RESULT"`), "").Result))
	equal(t, exists(strings.Trim(target, `"`)), false)
	equal(t, string(n.run(shell("renamed", `echo 2 >draft; mv draft "$TASK_RESULT"`), "").Result), "2")
	equal(t, n.run(shell("idle", "true"), "").Message, "")
	n.run(shell("next", "true"), "")
	equal(t, exists(n.layout.Task("idle")), false)

	full := n.run(shell("full", `cat /dev/zero >ballast 2>&-; printf '"%04000d"' 7 >"$TASK_RESULT"`), "")
	equal(t, string(full.Result), fmt.Sprintf(`"%04000d"`, 7))
}

func TestACopyOfADirectoryLeavesTheOriginalsPeonsAlone(t *testing.T) {
	t.Parallel()
	n := newRig(t, Config{})
	n.start(sleeper("a"))
	tree, twin := n.treeOf("a"), n.settings
	for _, how := range []string{"-a", "-al"} {
		twin.DataDir = t.TempDir() + "/copy"
		must(t, exec.Command("cp", how, n.settings.DataDir, twin.DataDir).Run())
		_, err := New(twin, &rig{})
		contains(t, fmt.Sprint(err), "is a copy")
	}
	equal(t, tree[0].Alive(), true)
}
