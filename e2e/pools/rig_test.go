package pools

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// rig is a fleet whose pools start nodes through a script, which notes each start and holds the
// boot back until the test lets it go on.
type rig struct {
	*harness.Fleet
	t *testing.T
}

const bootScript = `#!/bin/sh
dir=$(dirname "$0")
echo $$ >> "$dir/boots"
until [ -e "$dir/boot" ]; do
  [ -e "$0" ] || exit 1
  sleep 0.05
done
exec %q "$@"
`

func newRig(t *testing.T) *rig {
	r := &rig{harness.New(t), t}
	r.write("node.sh", fmt.Sprintf(bootScript, filepath.Join(harness.Bin(t), "tiermaster")))
	// Only now may other tests run: a fork of theirs would hold the script open, and it could not be run.
	t.Parallel()
	return r
}

func (r *rig) path(name string) string { return filepath.Join(r.Dir, name) }

func (r *rig) write(name, text string) {
	if err := os.WriteFile(r.path(name), []byte(text), 0o700); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) lines(name string) []string {
	text, _ := os.ReadFile(r.path(name))
	return strings.Fields(string(text))
}

func (r *rig) letBoot() { r.write("boot", "") }

// boots returns the pid of every node master that was ever started.
func (r *rig) boots() (pids []int) {
	for _, line := range r.lines("boots") {
		pid, _ := strconv.Atoi(line)
		pids = append(pids, pid)
	}
	return pids
}

func (r *rig) wantBoots(n int) {
	r.t.Helper()
	harness.Eventually(r.t, fmt.Sprint(n, " starts"), func() bool { return len(r.boots()) >= n })
	if got := len(r.boots()); got != n {
		r.t.Fatalf("%d machines were started, want %d", got, n)
	}
}

// pooled returns the settings of a branch whose nodes have two cores.
func (r *rig) pooled(more ...string) []string {
	return append([]string{"pool.provider=process", "pool.process.program=" + r.path("node.sh"), "pool.node.cpu=2"}, more...)
}

func (r *rig) coordinator(name, whenFull string, replicas ...*harness.Daemon) *harness.Daemon {
	return r.Coordinator(name, harness.Tier("main", replicas...), "routes.default.tiers=main", "routes.default.when_full="+whenFull)
}

// once returns a task that may start only once, notes that it did, and ends when the file gate exists.
func (r *rig) once(id, gate string) task.Spec {
	spec := harness.Shell(`echo "$TASK_ID" >> "$1"; until [ -e "$2" ]; do sleep 0.05; done`, r.path("ran"), r.path(gate))
	spec.ID, spec.Rerun = id, new(false)
	return spec
}

func (r *rig) submit(to *harness.Daemon, prefix string, n int, gate string) (ids []string) {
	for i := range n {
		ids = append(ids, to.Submit(r.once(prefix+strconv.Itoa(i), gate)))
	}
	return ids
}

func (r *rig) pool(replicas ...*harness.Daemon) tier.Pool {
	r.t.Helper()
	pool, err := harness.Client(replicas...).Pool(r.t.Context(), "")
	if err != nil {
		r.t.Fatal(err)
	}
	return pool
}

func (r *rig) awaitMachines(replicas []*harness.Daemon, want ...tier.MachineState) {
	r.t.Helper()
	harness.Eventually(r.t, fmt.Sprint("the machines to be ", want), func() bool {
		return slices.EqualFunc(r.pool(replicas...).Machines, want, func(m tier.Machine, state tier.MachineState) bool { return m.State == state })
	})
}

// awaitEmpty waits until the pool has no machine, and checks that nothing is left of any.
func (r *rig) awaitEmpty(replicas ...*harness.Daemon) {
	r.t.Helper()
	r.awaitMachines(replicas)
	if i := slices.IndexFunc(r.boots(), harness.Alive); i >= 0 {
		r.t.Errorf("the node master %d lives on", r.boots()[i])
	}
	if tree := harness.Get[tier.Tree](harness.Leader(replicas...), "/v1/tree"); len(tree.Children) > 0 || tree.Nodes > 0 {
		r.t.Errorf("the tree still has %+v", tree.Children)
	}
}

func (r *rig) awaitReason(d *harness.Daemon, id string, want task.Reason) {
	r.t.Helper()
	harness.Eventually(r.t, fmt.Sprint(id, " to wait with ", want), func() bool { return harness.Get[task.Status](d, "/v1/tasks/"+id).Reason == want })
}
