package e2e

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/routes"
	"github.com/tasktier/tasktier/task"
)

// invoke runs a daemon's program to its end.
func invoke(t *testing.T, d *harness.Daemon, args ...string) (output string, code int) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), d.Program, args...)
	cmd.Env = append(harness.Environ(), d.Env...)
	said, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return string(said), cmd.ProcessState.ExitCode()
}

func TestTheCommandLine(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	bad, junk := filepath.Join(f.Dir, "bad.properties"), filepath.Join(f.Dir, "junk.pem")
	save(t, bad, "data.dir=/nowhere\n\nhistory.keep=30\n")
	save(t, junk, "junk")
	for _, d := range []*harness.Daemon{f.Coordinator("c"), f.Node("n")} {
		d.Env = []string{"TASKTIER_NAME=from-env", "TASKTIER_HISTORY_MAX=5"}
		check := []string{"--config", d.Config, "--check"}
		for _, c := range []struct {
			args []string
			code int
			says string
		}{
			{[]string{"--version"}, 0, filepath.Base(d.Program) + " 0."},
			{[]string{"--help"}, 0, "--config FILE"},
			{check, 0, "from-env"},
			{append(check, "--set", "name=from-set"), 0, "from-set"},
			{[]string{"--config", bad}, 2, "bad.properties:3: history.keep"},
			{[]string{"--config", bad, "--check"}, 2, "bad.properties:3: history.keep"},
			{append(check, "--set", "tls.cert_file="+junk, "--set", "tls.key_file="+junk), 2, "tls.cert_file"},
			{nil, 2, "data.dir"},
			{[]string{"--frobnicate"}, 2, "see --help"},
			{[]string{"--set", "auth.token=", f.Token}, 2, "belongs to no flag"},
		} {
			said, code := invoke(t, d, c.args...)
			if code != c.code || !strings.Contains(said, c.says) || strings.Contains(said, f.Token) {
				t.Errorf("%v exited with %d, want %d and %q, and no token:\n%s", c.args, code, c.code, c.says, said)
			}
		}
		if _, err := os.Stat(d.DataDir); err == nil {
			t.Error("--check made the data directory")
		}
	}
}

func TestADaemonGeneratesItsTokenAndLocksItsDirectory(t *testing.T) {
	t.Parallel()
	node := harness.New(t).Node("n1", "auth.token=")
	node.Launch()
	file := filepath.Join(node.DataDir, "token")
	harness.Eventually(t, "there is a token", func() bool { return len(linesOf(file)) == 1 })
	node.Token = linesOf(file)[0]
	node.Restart()
	node.Run(harness.Shell("true"))

	said, code := invoke(t, node, "--config", node.Config, "--set", "http.address=127.0.0.1:0")
	if code != 1 || !strings.Contains(said, node.DataDir) {
		t.Errorf("a second daemon on the directory exited with %d: %s", code, said)
	}
	said, code = invoke(t, node, "--config", node.Config, "--set", "data.dir="+node.DataDir+"-2")
	if code != 1 || !strings.Contains(said, "http.address") {
		t.Errorf("a second daemon on the address exited with %d: %s", code, said)
	}
	if strings.Contains(node.Log(), node.Token) {
		t.Error("the token is in the log")
	}
}

func TestReloadingRoutesAndTiers(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	first, second := f.Node("n1"), f.Node("n2")
	coordinator := f.Coordinator("coordinator", harness.Tier("first", first), "routes.old.tiers=first")
	systemd, err := net.ListenPacket("unixgram", filepath.Join(f.Dir, "notify"))
	if err != nil {
		t.Fatal(err)
	}
	defer systemd.Close()
	told := func(want string) {
		t.Helper()
		message := make([]byte, 256)
		_ = systemd.SetReadDeadline(time.Now().Add(harness.Patience))
		n, _, _ := systemd.ReadFrom(message)
		contains(t, "what systemd is told", string(message[:n]), want)
	}
	names := func() (all string) {
		for _, route := range harness.Get[struct{ Routes []routes.Route }](coordinator, "/v1/routes").Routes {
			all += route.Name + " "
		}
		return all
	}
	coordinator.Env = []string{"NOTIFY_SOCKET=" + systemd.LocalAddr().String()}
	f.Start()
	told("READY=1")
	end := newGate(f, "end")
	spec := harness.Shell(end.wait())
	spec.Route = "old"
	old := coordinator.Await(coordinator.Submit(spec), task.Running)

	coordinator.Set(harness.Tier("second", second), "routes.old.tiers=", "routes.new.tiers=second,third")
	if said, taken := coordinator.TryReload(); taken || !strings.Contains(said, "routes.new.tiers") {
		t.Errorf("a route with an unknown tier gave: %s", said)
	}
	told("RELOADING=1\nMONOTONIC_USEC=")
	told("READY=1\nSTATUS=The last reload failed")
	equal(t, "the routes after a bad reload", names(), "default old ")

	coordinator.Set("routes.new.tiers=second", "name=renamed")
	said, _ := coordinator.TryReload()
	contains(t, "the log", said, "take effect only after a restart")
	told("RELOADING=1")
	told("READY=1")
	equal(t, "the routes after a good reload", names(), "default new ")
	equal(t, "the new route's node", post(coordinator, "?wait=1m", `{"command": ["true"], "route": "new"}`).Node, "n2")
	end.open(t)
	equal(t, "the attempts of the removed route's task", len(coordinator.Await(old.ID, task.Success).Attempts), 1)
	coordinator.Stop()
	told("STOPPING=1")
}
