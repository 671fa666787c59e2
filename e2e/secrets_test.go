package e2e

import (
	"crypto/tls"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
)

func TestCertificatesAndTokensRotateWithNoTaskLost(t *testing.T) {
	t.Parallel()
	f := harness.New(t).UseTLS()
	branches := harness.Replicas(3, f.Branch, "prod")
	node := f.Node("n1", harness.Under(branches...))
	coordinator := f.Coordinator("coordinator", harness.Tier("main", branches...))
	tokens := filepath.Join(f.Dir, "tokens")
	save(t, tokens, f.Token+"\n")
	for _, d := range f.Daemons() {
		d.Set("auth.token=", "auth.token_file="+tokens)
	}
	f.Start()
	end := newGate(f, "end")
	long := coordinator.Await(coordinator.Submit(harness.Shell("echo before; "+end.wait()+"; echo after")), task.Running)

	// Each step is taken at one daemon after another, and the tree works after each of them.
	step := func(at func(*harness.Daemon)) {
		t.Helper()
		for _, d := range f.Daemons() {
			at(d)
			d.Reload()
		}
		equal(t, "the output", coordinator.Output(coordinator.Run(harness.Shell("echo hello")).ID), "hello\n")
	}
	old, next := f.Authority, harness.NewAuthority(t, filepath.Join(f.Dir, "next.crt"))
	const nextToken = "the-next-token"
	save(t, old.File, string(old.PEM)+string(next.PEM))
	save(t, tokens, f.Token+"\n"+nextToken+"\n")
	f.Trust(old, next)
	step(func(*harness.Daemon) {})

	save(t, tokens, nextToken+"\n"+f.Token+"\n")
	step(func(d *harness.Daemon) {
		next.Issue(d.Setting("tls.cert_file"), d.Setting("tls.key_file"))
		d.Token = nextToken
	})

	save(t, old.File, string(next.PEM))
	save(t, tokens, nextToken+"\n")
	f.Trust(next)
	step(func(*harness.Daemon) {})

	for _, d := range f.Daemons() {
		d.DoAs(f.Token, "GET", "/v1/status", "").Want(401)
		if conn, err := tls.Dial("tcp", d.Address, harness.Trusting(old)); err == nil {
			conn.Close()
			t.Errorf("%s still shows its old certificate", d.Name)
		}
		if response, err := http.Get("http://" + d.Address + "/healthz"); err == nil {
			response.Body.Close()
			equal(t, "the answer to plain HTTP", response.StatusCode, 400)
		}
	}
	// A new leader makes every hop anew: Raft, both links, and the way to the output.
	harness.Leader(branches...).Kill()
	end.open(t)
	if ended := coordinator.Await(long.ID, task.Success); len(ended.Attempts) != 1 || ended.PID != long.PID {
		t.Errorf("the long task ended as %+v", ended)
	}
	equal(t, "its output", coordinator.Output(long.ID), "before\nafter\n")

	save(t, node.Setting("tls.key_file"), "half a key")
	if said, taken := node.TryReload(); taken || !strings.Contains(said, "tls.key_file") {
		t.Errorf("a broken key gave: %s", said)
	}
	node.Do("GET", "/v1/status", "").Want(200)
}

func TestADaemonTrustsOnlyItsAuthority(t *testing.T) {
	t.Parallel()
	f := harness.New(t).UseTLS()
	other := harness.NewAuthority(t, filepath.Join(f.Dir, "other.crt"))
	branch := f.Branch("prod")
	node := f.Node("n1", harness.Under(branch), "tls.ca_file="+other.File)
	coordinator := f.Coordinator("coordinator", harness.Tier("main", branch), "tls.ca_file="+other.File)
	f.Start()
	for _, d := range []*harness.Daemon{node, coordinator} {
		harness.Eventually(t, d.Name+" says why it has no link", func() bool { return strings.Contains(d.Log(), "unknown authority") })
	}
	contains(t, "the branch's tree", branch.Do("GET", "/v1/tree", "").Body, `"children":[]`)
	contains(t, "the coordinator's tree", coordinator.Do("GET", "/v1/tree", "").Body, `"state":"unreachable"`)
}

func TestRemovingAUserCutsItsLink(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	node := f.Node("n1", "auth.users.team.token=team-secret")
	coordinator := f.Coordinator("coordinator", harness.Tier("main", node), "tiers.main.token=team-secret")
	f.Start()
	coordinator.Run(harness.Shell("true"))

	node.Set("auth.users.team.token=another-secret")
	node.Reload()
	id := coordinator.Submit(harness.Shell("true"))
	equal(t, "the state with no link", harness.Get[task.Status](coordinator, "/v1/tasks/"+id+"?wait=300ms").State, task.Pending)
	coordinator.Set("tiers.main.token=another-secret")
	coordinator.Reload()
	coordinator.Await(id, task.Success)
}

func TestSecretsStayOutOfLogsArgumentsAndTasks(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	tree := f.Tree(1, 1)
	for _, d := range f.Daemons() {
		d.Set(append(users, "log.level=debug", "auth.token=")...)
		d.Env = []string{"TASKTIER_AUTH_TOKEN=" + f.Token, "CLOUD_KEY=cloud-secret"}
	}
	coordinator := tree.Up().Coordinator
	spec := harness.Shell("cat /proc/$$/environ /proc/$PPID/environ /proc/$PPID/cmdline; echo; echo end; sleep 600")
	spec.Notify = &task.Notify{URL: fmt.Sprintf("http://127.0.0.1:%d/url-secret", harness.Port(t)), Token: "notify-secret"}
	id := coordinator.Submit(spec)
	coordinator.Do("POST", "/v1/tasks", `{"command": ["true"], "env": {"A": "env-secret"}}`).Want(201)
	places := map[string]string{
		"the reply to a wrong token":      coordinator.DoAs("wrong-secret", "GET", "/v1/tasks", "").Want(401).Body,
		"the reply to a token in a query": coordinator.Do("POST", "/v1/drain?token=query-secret", "").Want(422).Body,
	}
	harness.Eventually(t, "the task has shown all", func() bool { return strings.HasSuffix(coordinator.Output(id), "end\n") })
	harness.Eventually(t, "the notice has failed", func() bool { return strings.Contains(coordinator.Log(), "a notice was not taken") })
	places["the task's and its peon's environment and arguments"] = coordinator.Output(id)
	contains(t, "the task's environment", coordinator.Output(id), "TASK_ID="+id)
	for _, d := range f.Daemons() {
		d.Reload()
		arguments, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", d.PID()))
		places["the log and arguments of "+d.Name] = d.Log() + string(arguments)
	}
	for place, text := range places {
		if strings.Contains(text, f.Token) || strings.Contains(text, "-secret") {
			t.Errorf("there is a secret in %s:\n%s", place, text)
		}
	}
}

func TestAnotherUserCanReadNothingOfADaemons(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	node := f.Node("n1", "auth.token=")
	root := os.Geteuid() == 0
	if root {
		node.Set("node.user=65534")
	}
	node.Launch()
	token := filepath.Join(node.DataDir, "token")
	harness.Eventually(t, "there is a token", func() bool { return len(linesOf(token)) == 1 })
	node.Token = linesOf(token)[0]
	node.Run(harness.Shell("echo some output"))

	var private []string
	err := filepath.WalkDir(node.DataDir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || strings.HasSuffix(path, "/run/tasks") {
			return fs.SkipDir
		}
		if !entry.IsDir() {
			private = append(private, path)
			if openToOthers(node.DataDir, path) {
				t.Errorf("any user can read %s", path)
			}
		}
		return nil
	})
	if err != nil || !slices.Contains(private, token) {
		t.Fatalf("found %v: %v", private, err)
	}
	if !root {
		t.Skip("the modes are checked, but only root can try them with a task of another user")
	}
	probe := harness.Shell(`id -u; for file; do if [ -r "$file" ] || [ -w "$file" ]; then echo "$file"; fi; done`,
		append(private, node.Config, fmt.Sprintf("/proc/%d/environ", node.PID()))...)
	equal(t, "the task's user, and the files that are open to it", node.Output(node.Run(probe).ID), "65534\n")
}

// openToOthers reports whether a file is readable by others, who can also pass through each directory from top.
func openToOthers(top, file string) bool {
	needed := fs.FileMode(0o044)
	for path := file; strings.HasPrefix(path, top); path, needed = filepath.Dir(path), 0o011 {
		if info, err := os.Stat(path); err != nil || info.Mode()&needed == 0 {
			return false
		}
	}
	return true
}
