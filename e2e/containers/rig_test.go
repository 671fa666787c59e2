//go:build containers

package containers

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/internal/testkit/images"
	"github.com/tasktier/tasktier/task"
)

type file = images.File

// htpasswd lets in ann, whose password is secret.
const htpasswd = "ann:$2b$04$abcdefghijklmnopqrstuu2r9OfJnfCsdneAXAGHnS4UpFFP8WIrW\n"

var busybox = sync.OnceValues(images.Busybox)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %#v, and not %#v", what, got, want)
	}
}

func contains(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("%q lacks %q", got, want)
	}
}

// registry is Debian's docker-registry, on loopback.
type registry struct {
	t         *testing.T
	host, dir string
	cmd       *exec.Cmd
}

func newRegistry(t *testing.T, private bool) *registry {
	r := &registry{t: t, host: fmt.Sprint("127.0.0.1:", harness.Port(t)), dir: t.TempDir()}
	config := fmt.Sprintf("version: 0.1\nlog: {level: error}\nstorage: {filesystem: {rootdirectory: %s}}\nhttp: {addr: %q}\n", r.dir, r.host)
	if private {
		config += fmt.Sprintf("auth: {htpasswd: {realm: test, path: %s/htpasswd}}\n", r.dir)
	}
	check(t, os.WriteFile(r.dir+"/htpasswd", []byte(htpasswd), 0o600))
	check(t, os.WriteFile(r.dir+"/config.yml", []byte(config), 0o600))
	r.start()
	t.Cleanup(r.stop)
	return r
}

func (r *registry) start() {
	r.cmd = exec.Command("docker-registry", "serve", r.dir+"/config.yml")
	r.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(r.t, r.cmd.Start())
	harness.Eventually(r.t, "the registry answers", func() bool {
		reply, err := http.Get("http://" + r.host + "/v2/")
		return err == nil && reply.Body.Close() == nil
	})
}

func (r *registry) stop() {
	_ = r.cmd.Process.Kill()
	_ = r.cmd.Wait()
}

// push stores busybox with more layers on top, and returns the image's whole name and its digest.
func (r *registry) push(name string, config v1.Config, more ...v1.Layer) (fullName, digest string) {
	base, err := busybox()
	check(r.t, err)
	fullName = r.host + "/" + name
	login := remote.WithAuth(&authn.Basic{Username: "ann", Password: "secret"})
	digest, err = images.Push(fullName, images.New(config, append([]v1.Layer{base}, more...)...), login)
	check(r.t, err)
	return fullName, digest
}

// rig is a node that runs containers, and an image for it.
type rig struct {
	*harness.Daemon
	t        *testing.T
	fleet    *harness.Fleet
	registry *registry
	image    string
}

func newRig(t *testing.T, settings ...string) *rig {
	t.Parallel()
	r := &rig{t: t, registry: newRegistry(t, false), fleet: harness.New(t)}
	r.image, _ = r.registry.push("plain:1", v1.Config{})
	r.Daemon = r.fleet.Node("n1", append([]string{"node.runtime=runc", "node.cpu=16"}, settings...)...)
	return r
}

// unprivileged has the node master run as a user, from copies of the programs that the user can reach.
func (r *rig) unprivileged(uid int) {
	bin := filepath.Join(r.fleet.Dir, "bin")
	check(r.t, os.Mkdir(bin, 0o755))
	check(r.t, exec.Command("cp", r.Program, filepath.Join(filepath.Dir(r.Program), "peon"), bin).Run())
	r.Program = filepath.Join(bin, "start")
	script := fmt.Sprintf("#!/bin/sh\nexec setpriv --reuid %d --regid %[1]d --clear-groups --pdeathsig keep %s/tiermaster \"$@\"\n", uid, bin)
	check(r.t, os.WriteFile(r.Program, []byte(script), 0o755))
	check(r.t, os.Mkdir(r.DataDir, 0o700))
	check(r.t, os.Chown(r.DataDir, uid, uid))
	check(r.t, os.Chown(r.Config, uid, uid))
}

// Start starts the whole fleet, and ends the test unless the node runs containers.
func (r *rig) Start() {
	r.t.Helper()
	if r.fleet.Start(); !r.Running() {
		r.Daemon.Start()
	}
	if strings.Contains(r.Log(), "cannot run containers") {
		r.t.Fatal("the node runs no containers")
	}
}

func (r *rig) shell(script string, args ...string) task.Spec {
	spec := harness.Shell(script, args...)
	spec.Image = r.image
	return spec
}

// says returns what a task prints, which must succeed.
func (r *rig) says(spec task.Spec) string {
	r.t.Helper()
	id := r.Submit(spec)
	status, err := harness.Client(r.Daemon).Wait(r.t.Context(), id)
	if check(r.t, err); status.State != task.Success {
		r.t.Fatalf("%s: %s\n%s%s", status.Reason, status.Message, r.Output(id), r.Do("GET", "/v1/tasks/"+id+"/logs?stream=stderr", "").Body)
	}
	return r.Output(id)
}

// ready starts a task, and waits until it has printed something.
func (r *rig) ready(spec task.Spec) task.Status {
	r.t.Helper()
	status := r.Await(r.Submit(spec), task.Running)
	harness.Eventually(r.t, "the task prints", func() bool { return r.Output(status.ID) != "" })
	return status
}

// nothingIsLeft waits until no process has a mount of the node's, and no bundle is on its disk.
func (r *rig) nothingIsLeft() {
	r.t.Helper()
	harness.Eventually(r.t, "no mount or bundle is left", func() bool {
		tables, _ := filepath.Glob("/proc/[0-9]*/mountinfo")
		for _, table := range tables {
			if text, _ := os.ReadFile(table); strings.Contains(string(text), r.DataDir+"/") {
				return false
			}
		}
		bundles, _ := filepath.Glob(r.DataDir + "/run/containers/*")
		return len(bundles) == 0
	})
}

// field returns a line of a process's status, as the host sees it.
func field(pid int, name string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(text), "\n"+name+":\t")
	line, _, _ := strings.Cut(rest, "\n")
	return line
}
