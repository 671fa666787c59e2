//go:build chaos

package chaos

import (
	"errors"
	"flag"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/internal/testkit/images"
	"github.com/tasktier/tasktier/task"
)

var containers = flag.Bool("containers", false, "run half of the long tasks, and some short ones, in containers; needs runc and busybox-static")

// registryHost is the test's own address on the switch.
const registryHost = "10.77.0.254:5000"

func containerSettings(f *harness.Fleet) []string {
	if !*containers {
		return nil
	}
	return []string{"node.runtime=runc", "node.mounts=" + f.Dir, "node.insecure_registries=" + registryHost}
}

// containSome gives an image to some tasks of every kind.
func containSome(t *testing.T, specs []task.Spec) {
	if !*containers {
		return
	}
	listener, err := net.Listen("tcp", registryHost)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() { _ = http.Serve(listener, images.Registry()) }()
	base, err := images.Busybox()
	if err == nil {
		// Busybox has no flock, so the host's comes along with its libraries.
		_, err = images.Push(registryHost+"/busybox:1", images.New(v1.Config{}, base, hostProgram(t, "flock")))
	}
	if err != nil {
		t.Fatal(err)
	}
	for i := range specs {
		if i%100 < 6 {
			specs[i].Image = registryHost + "/busybox:1"
		}
	}
}

func hostProgram(t *testing.T, name string) v1.Layer {
	paths, err := exec.Command("sh", "-ec", `p=$(command -v "$0"); echo "$p"; ldd "$p" | grep -o '/[^ ]*'`, name).Output()
	var files []images.File
	for _, path := range strings.Fields(string(paths)) {
		text, readErr := os.ReadFile(path)
		files, err = append(files, images.File{Name: path[1:], Text: string(text)}), errors.Join(err, readErr)
	}
	if err != nil {
		t.Fatal(err)
	}
	return images.Layer(files...)
}

// auditContainers requires that each attempt with an image which succeeded ran in it.
func auditContainers(t *testing.T, statuses map[string]task.Status) {
	contained := 0
	for id, status := range statuses {
		if status.Spec.Image != "" && status.State == task.Success {
			if contained++; status.ImageDigest == "" {
				t.Errorf("%s ran without its image: %s", id, status.Message)
			}
		}
	}
	t.Logf("%d tasks succeeded in containers", contained)
	if *containers && contained == 0 {
		t.Error("that is none")
	}
}
