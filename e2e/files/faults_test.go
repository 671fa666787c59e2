//go:build files

package files

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// gate is a proxy in front of a daemon. Once shut, it stalls each connection that has passed a further MiB.
type gate struct {
	shut    sync.RWMutex
	isShut  atomic.Bool
	stalled atomic.Int64
}

func newGate(t *testing.T, d *harness.Daemon) *gate {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	g := &gate{}
	t.Cleanup(func() {
		listener.Close()
		g.open()
	})
	d.URL = "http://" + listener.Addr().String()
	d.Set("http.advertise=" + d.URL)
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			if far, err := net.Dial("tcp", d.Address); err != nil {
				near.Close()
			} else {
				go g.pass(near, far)
				go g.pass(far, near)
			}
		}
	}()
	return g
}

func (g *gate) pass(to, from net.Conn) {
	defer to.Close()
	defer from.Close()
	for _, err := io.CopyN(to, from, 1<<20); err == nil; _, err = io.CopyN(to, from, 1<<20) {
		g.stalled.Add(1)
		g.shut.RLock()
		g.stalled.Add(-1)
		g.shut.RUnlock()
	}
}

func (g *gate) close() {
	g.shut.Lock()
	g.isShut.Store(true)
}

func (g *gate) open() {
	if g.isShut.Swap(false) {
		g.shut.Unlock()
	}
}

// once returns a task that fails if the fleet loses it, or costs it an attempt.
func once(script string, args ...string) task.Spec {
	spec := harness.Shell(script, args...)
	spec.Rerun = new(false)
	return spec
}

func TestADaemonKilledMidTransferCostsNothing(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	cluster := f.Branch("prod")
	upper := newGate(t, cluster)
	zone := f.Branch("az", harness.Under(cluster))
	lower := newGate(t, zone)
	node := f.Node("n1", harness.Under(zone))
	c := f.Coordinator("coordinator", harness.Tier("main", cluster))
	f.Start()
	c.AwaitNodes(1)
	for victim, g := range map[*harness.Daemon]*gate{c: upper, cluster: upper, zone: lower, node: lower} {
		text := strings.Repeat(fmt.Sprintf("%16s", victim.Name), 1<<20)
		ran := f.Dir + "/ran-" + victim.Name
		spec := once(`echo >> $1; until [ -e $1.go ]; do sleep 0.05; done`, ran)
		spec.Files, spec.Outputs = []task.File{put(t, c, "f", text)}, []string{"f"}
		interrupt := func(state task.State, id string) {
			harness.Eventually(t, "a transfer has stalled", func() bool { return g.stalled.Load() > 0 })
			// Meanwhile the links carry other work, leases included.
			other := harness.Shell("true")
			other.Fenced = true
			c.Run(other)
			want(t, "its state", harness.Get[task.Status](c, "/v1/tasks/"+id).State, state)
			victim.Kill()
			g.open()
			victim.Start()
		}
		g.close()
		id := c.Submit(spec)
		interrupt(task.Pending, id)
		c.Await(id, task.Running)
		g.close()
		write(t, ran+".go", "", 0o600)
		interrupt(task.Running, id)
		status := c.Await(id, task.Success)
		want(t, "attempts and starts, with "+victim.Name+" killed", fmt.Sprint(len(status.Attempts), len(read(ran))), "1 1")
		want(t, "the outputs", outputsOf(t, c, id), "f="+strings.TrimSpace(text))
	}
}

// isolate has a daemon see, at dir, only a disk of its own, which is empty at each start. It returns a
// function that gives the path by which the test reaches that disk.
func isolate(t *testing.T, d *harness.Daemon, dir, size string) func() string {
	check(t, os.MkdirAll(dir, 0o755))
	unshare := "unshare --mount"
	if os.Geteuid() != 0 {
		unshare += " --map-root-user"
	}
	if said, err := exec.Command("sh", "-c", unshare+" mount -t tmpfs none "+dir).CombinedOutput(); err != nil {
		t.Skipf("cannot make a mount namespace: %s", said)
	}
	script := fmt.Sprintf("#!/bin/sh\nexec %s sh -c 'mount -t tmpfs -o size=%s none %s && exec %s \"$@\"' sh \"$@\"\n", unshare, size, dir, d.Program)
	// Written by another process, or a fork of this one could hold it open while it is run.
	d.Program = d.Config + ".sh"
	check(t, exec.Command("sh", "-c", `printf %s "$1" > "$2" && chmod +x "$2"`, "sh", script, d.Program).Run())
	return func() string { return fmt.Sprintf("/proc/%d/root%s", d.PID(), dir) }
}

func TestAFullDiskCostsNothing(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	disk := f.Dir + "/disk"
	zone := f.Branch("az", "data.dir="+disk+"/az")
	node := f.Node("n1", harness.Under(zone), "data.dir="+disk+"/n1")
	c := f.Coordinator("coordinator", harness.Tier("main", zone))
	isolate(t, zone, disk, "40m")
	nodeDisk, storeDisk := isolate(t, node, disk, "200m"), isolate(t, c, disk, "200m")
	c.Set("files.store=" + disk)
	f.Start()
	c.AwaitNodes(1)

	// The file is larger than the branch's disk, and the node has room for it once but not twice.
	spec := once("wc -c < f > size")
	spec.Files, spec.Outputs = []task.File{put(t, c, "f", strings.Repeat("x", 48<<20))}, []string{"size"}
	write(t, nodeDisk()+"/filler", strings.Repeat("x", 110<<20), 0o600)
	id := c.Submit(spec)
	harness.Eventually(t, "the node has refused it", func() bool {
		return strings.Contains(fmt.Sprint(harness.Get[task.Status](c, "/v1/tasks/"+id).Refusals), "no space left")
	})
	write(t, storeDisk()+"/filler", strings.Repeat("x", 140<<20), 0o600)
	wantIn(t, c.Do(http.MethodPut, "/v1/files/"+digestOf("x"), "x").Want(http.StatusServiceUnavailable).Body, "nearly full")
	check(t, os.Remove(nodeDisk()+"/filler"))
	awaitMessage(t, c, id, "waits to store its outputs")
	check(t, os.Remove(storeDisk()+"/filler"))
	want(t, "attempts", len(c.Await(id, task.Success).Attempts), 1)
	want(t, "the outputs", outputsOf(t, c, id), fmt.Sprint("size=", 48<<20))
}

func TestAPoolKeepsANodeUntilItHasHandedOver(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	zone := f.Branch("az", "pool.provider=process", "pool.node.cpu=2", "pool.max=1", "pool.idle_after=1s")
	c := f.Coordinator("coordinator", harness.Tier("main", zone), "routes.default.tiers=main", "routes.default.when_full=grow,wait", "files.store="+f.Dir+"/store")
	f.Start()
	machines := func() []tier.Machine { return harness.Get[tier.Pool](zone, "/v1/pool").Machines }
	// The store cannot be made while a file has its name.
	write(t, f.Dir+"/store", "", 0o600)
	stuck := once("touch o")
	stuck.Outputs = []string{"o"}
	id := c.Submit(stuck)
	awaitMessage(t, c, id, "waits to store its outputs")
	c.Do(http.MethodDelete, "/v1/tasks/"+id, "").Want(http.StatusOK)
	want(t, "the end of a task that is cancelled meanwhile", c.Await(id, task.Fail).Reason, task.ReasonTerminated)

	id = c.Await(c.Submit(once("echo Traceback; exit 1")), task.Fail).ID
	harness.Eventually(t, "the pool wants its node back", func() bool {
		all := machines()
		return len(all) == 0 || all[0].State != tier.MachineActive
	})
	check(t, os.Remove(f.Dir+"/store"))
	harness.Eventually(t, "the node has gone", func() bool { return len(machines()) == 0 })
	want(t, "the log", c.Output(id), "Traceback\n")
}
