//go:build chaos

package chaos

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
)

func TestAFullDiskRefusesWorkLosesNothingAndRecovers(t *testing.T) {
	for _, victim := range []string{"n1", "prod", "coordinator"} {
		t.Run(victim, func(t *testing.T) {
			f := harness.New(t)
			branch := f.Branch("prod")
			node := f.Node("n1", harness.Under(branch), "node.cpu=100")
			coordinator := f.Coordinator("coordinator", harness.Tier("main", branch))
			d := map[string]*harness.Daemon{"n1": node, "prod": branch, "coordinator": coordinator}[victim]
			shell(t, `mkdir "$1"; mount -t tmpfs -o size=16m tmpfs "$1"`, d.DataDir)
			t.Cleanup(func() { shell(t, `umount --lazy "$1"`, d.DataDir) })
			f.Start()
			coordinator.AwaitNodes(1)
			gate, ballast := filepath.Join(f.Dir, "gate"), filepath.Join(d.DataDir, "ballast")
			held := coordinator.Await(coordinator.Submit(harness.Shell(`until [ -e "$1" ]; do sleep 0.05; done`, gate)), task.Running)

			shell(t, `! head -c 16M /dev/zero >"$1" 2>/dev/null`, ballast)
			var acknowledged []string
			harness.Eventually(t, "work is refused, with the cause", func() bool {
				id := fmt.Sprint("t", len(acknowledged))
				reply := d.Do("POST", "/v1/tasks", fmt.Sprintf(`{"id": %q, "command": ["true"], "env": {"A": %q}}`, id, strings.Repeat("x", 50_000)))
				if reply.Status == 200 || reply.Status == 201 {
					acknowledged = append(acknowledged, id)
				}
				return reply.Status == 503 && strings.Contains(reply.Body, "no space left")
			})
			// The task ends, and the daemon restarts, with the disk still full.
			shell(t, `touch "$1"`, gate)
			harness.Eventually(t, "the task has ended", func() bool { return !harness.Alive(held.PID) })
			d.Kill()
			d.Launch()
			harness.Eventually(t, "it is up again", func() bool { return d.Do("GET", "/healthz", "").Status == 200 })

			shell(t, `rm "$1"`, ballast)
			if status := coordinator.Await(held.ID, task.Success); len(status.Attempts) != 1 {
				t.Errorf("the task had the attempts %+v", status.Attempts)
			}
			for _, id := range acknowledged {
				if status, err := harness.Client(d).Wait(t.Context(), id); err != nil {
					t.Errorf("%s was acknowledged, and is now %+v: %v", id, status, err)
				}
			}
			coordinator.Run(harness.Shell("true"))
		})
	}
}
