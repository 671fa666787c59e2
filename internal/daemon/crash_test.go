package daemon_test

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/tasktier/tasktier/internal/config"
	"github.com/tasktier/tasktier/internal/daemon"
	"github.com/tasktier/tasktier/internal/runner"
)

// The units and a pool's node.sh start a daemon again after a signal, and not after exit code 2.
func TestACrashEndsByASignal(t *testing.T) {
	if dir := os.Getenv("TEST_CRASH_IN"); dir != "" {
		_ = syscall.Setrlimit(syscall.RLIMIT_CORE, &syscall.Rlimit{})
		daemon.Main(config.TierMaster, []string{"--set", "data.dir=" + dir, "--set", "http.address=127.0.0.1:0"}, daemon.Options{
			NewRunner: func(*daemon.Daemon, runner.Sink) (runner.Runner, error) {
				go panic("a bug")
				select {}
			},
		})
	}
	crash := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	crash.Env = []string{"TEST_CRASH_IN=" + t.TempDir()}
	said, err := crash.CombinedOutput()
	if !strings.Contains(string(said), "panic: a bug") || crash.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGABRT {
		t.Errorf("it ended with %v, and said %.300s", err, said)
	}
}
