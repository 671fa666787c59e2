//go:build containers

package containers

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/internal/testkit/images"
	"github.com/tasktier/tasktier/task"
)

const nobody = 65534

// eachKindOfNode runs a test where containers have the host's ids, and where they have one user.
func eachKindOfNode(t *testing.T, test func(r *rig, hostUID int)) {
	t.Parallel()
	for name, uid := range map[string]int{"root": 0, "node.user": nobody, "rootless": nobody} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			shared := filepath.Join(r.fleet.Dir, "shared")
			check(t, os.Mkdir(shared, 0o777))
			check(t, os.Chmod(shared, 0o777))
			// The first holds the data directory, which must stay out of sight.
			r.Set("node.mounts=" + r.fleet.Dir + ":ro," + shared)
			switch name {
			case "node.user":
				r.Set(fmt.Sprint("node.user=", uid))
			case "rootless":
				r.unprivileged(uid)
			}
			r.Start()
			test(r, uid)
		})
	}
}

func TestATaskSeesItsImageAndNoMore(t *testing.T) {
	eachKindOfNode(t, func(r *rig, hostUID int) {
		var digest string
		t := r.t
		r.image, digest = r.registry.push("layered:1", v1.Config{Env: []string{"A=image", "B=image", "PATH=/bin"}, WorkingDir: "/work", Entrypoint: []string{"false"}},
			images.Layer(file{Name: "data/gone"}, file{Name: "data/kept"}, file{Name: "old/hidden"}),
			images.ZstdLayer(file{Name: "data/.wh.gone"}, file{Name: "old/.wh..wh..opq"}, file{Name: "old/new"}))
		neighbour := r.ready(r.shell(`echo mine | tee /data/kept /marker "$TASK_DIR/secret"; exec sleep 600`))
		equal(t, "the digest", neighbour.ImageDigest, digest)
		equal(t, "its program", field(neighbour.PID, "Uid"), strings.TrimSpace(strings.Repeat(fmt.Sprint(hostUID, "\t"), 4)))

		spec := r.shell(`echo $A $B $PATH $HOME $PWD $(id -u); echo /data/* /old/* $(cat /data/kept)
			for path in /marker "$1/secret" "$2/run/peons" "$2/cache"; do [ ! -e "$path" ] || echo "sees $path"; done
			ps | grep -c '[s]leep 60[0]'; grep -E 'CapEff|NoNewPrivs' /proc/self/status
			touch "$3/no" 2>/dev/null && echo wrote; touch "$3/shared/yes"; mknod /tmp/n c 1 3 2>/dev/null && echo made
			echo {} >"$TASK_RESULT"; echo end >/dev/stdout`, neighbour.TaskDir, r.DataDir, r.fleet.Dir)
		spec.Env = map[string]string{"B": "task"}
		equal(t, "the output", r.says(spec), "image task /bin /root /work 0\n/data/kept /old/new\n0\nCapEff:\t00000000000000fb\nNoNewPrivs:\t1\nend\n")
		for kind, shared := range map[string]bool{"pid": false, "mnt": false, "ipc": false, "net": true} {
			ours, _ := os.Readlink("/proc/self/ns/" + kind)
			theirs, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/%s", neighbour.PID, kind))
			equal(t, "the sharing of "+kind, ours == theirs, shared)
		}
	})
}

func TestATaskRunsAsTheImagesUser(t *testing.T) {
	eachKindOfNode(t, func(r *rig, hostUID int) {
		t := r.t
		r.image, _ = r.registry.push("app:1", v1.Config{User: "app"})
		status := r.ready(r.shell(`: >file && : >~/file && echo $(id -u) $(id -g) $HOME $(grep CapEff /proc/self/status) >/dev/stdout; exec sleep 600`))
		equal(t, "the output", r.Output(status.ID), "1234 1234 /home/app CapEff: 0000000000000000\n")
		if hostUID == 0 {
			hostUID = 1234
		}
		contains(t, field(status.PID, "Uid"), fmt.Sprint(hostUID, "\t"))

		// A guest is in the same container, as the same user, and has a terminal of the container's own.
		out, err := r.fleet.Tierctl(r.Daemon, "exec", "-t", status.ID, "--", "sh", "-c", `echo $(id -u) $(ls ~) $(ls) $(tty) $(ps | grep -c '[s]leep 60[0]'); exit 3`).Output()
		equal(t, "the guest's output", fmt.Sprint(string(out), err), "1234 file file /dev/pts/0 1\r\nexit status 3")
		run := r.fleet.Tierctl(r.Daemon, "run", "-i", "--image", r.image, "--", "cat", "/dev/stdin")
		run.Stdin = strings.NewReader("fed")
		out, err = run.Output()
		equal(t, "what was fed", fmt.Sprint(string(out), err), "fed<nil>")
	})
}

func TestFilesAndSetUpAreInTheContainer(t *testing.T) {
	r := newRig(t)
	coordinator := r.fleet.Coordinator("coordinator", harness.Tier("main", r.Daemon))
	r.Start()
	r.image, _ = r.registry.push("app:1", v1.Config{User: "app", WorkingDir: "/work"})
	sent := t.TempDir()
	check(t, os.WriteFile(sent+"/in", []byte("sent\n"), 0o600))
	out, err := r.fleet.Tierctl(coordinator, "run", "--image", r.image, "--send", sent, "--setup", `cat in /etc/group >"$TASK_SETUP/made"`, "--fetch", "in", "--to", sent, "--",
		"sh", "-c", `head -n 2 "$TASK_SETUP/made"; touch "$TASK_SETUP/more" 2>/dev/null || echo read-only; echo more >>in`).CombinedOutput()
	contains(t, fmt.Sprint(string(out), err), "sent\nroot:x:0:\nread-only\n")
	fetched, _ := os.ReadFile(sent + "/in")
	equal(t, "the output file", string(fetched), "sent\nmore\n")
	r.nothingIsLeft()
}

func TestARegistrysRefusalFailsTheTaskAndItsOutageDoesNot(t *testing.T) {
	r := newRig(t)
	r.Start()
	private := newRegistry(t, true)
	secret, _ := private.push("secret:1", v1.Config{})
	for image, words := range map[string]string{r.registry.host + "/plain:2": "manifest unknown", secret: "authentication required"} {
		status := r.Await(r.Submit(task.Spec{Image: image, Command: []string{"true"}}), task.Fail)
		equal(t, "the reason", status.Reason, task.ReasonStartFailed)
		contains(t, status.Message, words)
	}

	auth := filepath.Join(r.fleet.Dir, "config.json")
	check(t, os.WriteFile(auth, fmt.Appendf(nil, `{"auths":{%q:{"auth":%q}}}`, private.host, base64.StdEncoding.EncodeToString([]byte("ann:secret"))), 0o600))
	r.Set("node.registry_auth=" + auth)
	r.Reload()
	r.image, _ = private.push("secret:2", v1.Config{})
	private.stop()
	var ids []string
	for range 5 {
		ids = append(ids, r.Submit(r.shell("true")))
	}
	harness.Eventually(t, "the task says why it prepares", func() bool {
		status := harness.Get[task.Status](r.Daemon, "/v1/tasks/"+ids[0])
		return status.Reason == task.ReasonPreparing && strings.Contains(status.Message, "connection refused")
	})
	r.Run(harness.Shell("true"))
	private.start()
	for _, id := range ids {
		r.Await(id, task.Success)
	}
}

func TestImagesAreEvictedButNotFromUnderATask(t *testing.T) {
	r := newRig(t, "cache.limit=4MiB")
	r.Start()
	large := func(n string) string {
		name, _ := r.registry.push("large:"+n, v1.Config{}, images.Layer(file{Name: "large", Text: strings.Repeat(n, 1<<20)}))
		return name
	}
	r.image = large("0")
	held := r.ready(r.shell(`echo ready; until [ -e go ]; do sleep 0.05; done; wc -c </large`))
	r.Restart()
	for _, n := range []string{"1", "2", "3"} {
		r.image = large(n)
		equal(t, "the file", r.says(r.shell("head -c 1 /large")), n)
	}
	harness.Eventually(t, "layers are evicted", func() bool {
		kept, _ := filepath.Glob(r.DataDir + "/cache/*/layer/large")
		return len(kept) <= 2
	})
	check(t, os.WriteFile(held.TaskDir+"/go", nil, 0o600))
	r.Await(held.ID, task.Success)
	equal(t, "the output", r.Output(held.ID), "ready\n1048576\n")
}
