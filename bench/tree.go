package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/internal/node/sweep"
)

// The levels, from the top. The cluster's is also its name, and that of the coordinator's one tier.
const (
	coordinatorLevel = "coordinator"
	clusterLevel     = "cluster"
	zoneLevel        = "zone"
	nodeLevel        = "node"
)

// layout describes a tree of four levels. What is left out is one, or for slots sixteen.
type layout struct {
	// nodes is for each zone, slots for each node, and replicas for each daemon above the nodes.
	zones, nodes, slots, replicas int
	// Nodes that are forkless run no processes. An embedded tree is forkless, and runs in this process.
	forkless, embedded bool
	// nodeProgram, if set, is the node masters' executable.
	nodeProgram string
	// openFiles, unless zero, is the most that the coordinator may have.
	openFiles int
	// slowSync is added to every sync of every daemon.
	slowSync time.Duration
	// everywhere has settings for all daemons, and routes those for the coordinator.
	everywhere, routes []string
	// onNodes has settings for the node masters.
	onNodes []string
}

// tree is a running tree. Its client calls the coordinator.
type tree struct {
	*client.Client
	layout
	bin, dir, token string
	forklessProgram string
	members         []*member
	nextPort        int
}

// withTree runs use on a fresh tree, whose every node the coordinator sees, and leaves nothing of it.
// The context that use is given ends if a daemon does.
func (b *bench) withTree(ctx context.Context, l layout, use func(context.Context, *tree) error) (err error) {
	l.zones, l.nodes, l.replicas, l.slots = max(l.zones, 1), max(l.nodes, 1), max(l.replicas, 1), cmp.Or(l.slots, slots)
	t := &tree{layout: l, bin: b.bin, forklessProgram: b.forkless, token: rand.Text(), nextPort: 10_000 + mathrand.N(8_000)}
	if t.dir, err = os.MkdirTemp("", "tasktier-bench-"); err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer func() {
		if err != nil {
			err = cmp.Or(context.Cause(ctx), err)
		}
		fail(nil)
		for _, m := range t.members {
			if m.listener.Close(); m.stop != nil {
				m.stop()
			}
		}
		err = errors.Join(err, sweep.Dir(t.dir))
	}()
	if err := t.start(ctx, fail); err != nil {
		return err
	}
	return use(ctx, t)
}

func (t *tree) start(ctx context.Context, fail func(error)) error {
	cluster, err := t.add(ctx, fail, clusterLevel, clusterLevel, "tier.kind=branch", "tier.level=cluster")
	if err != nil {
		return err
	}
	for z := range t.zones {
		zone, err := t.add(ctx, fail, zoneLevel, fmt.Sprint("az-", z), "tier.kind=branch", "tier.level=az", "tier.parent="+cluster)
		for n := 0; n < t.nodes && err == nil; n++ {
			_, err = t.add(ctx, fail, nodeLevel, fmt.Sprint("n", z*t.nodes+n), append([]string{"tier.parent=" + zone, "node.cpu=" + strconv.Itoa(t.slots)}, t.onNodes...)...)
		}
		if err != nil {
			return err
		}
	}
	top, err := t.add(ctx, fail, coordinatorLevel, coordinatorLevel, append([]string{"tiers.cluster.urls=" + cluster}, t.routes...)...)
	if err != nil {
		return err
	}
	if t.Client, err = client.New(client.Config{URLs: strings.Split(top, ","), Token: t.token, Patience: 5 * time.Minute}); err != nil {
		return err
	}
	return await(ctx, func() (bool, error) {
		seen, err := t.Tree(ctx, 1)
		return seen.Capacity.Free.MilliCPU == int64(t.zones*t.nodes*t.slots)*1000, err
	})
}

// add starts a daemon's replicas, and returns their URLs as a setting's value.
func (t *tree) add(ctx context.Context, fail func(error), level, name string, own ...string) (string, error) {
	first, replicas := len(t.members), t.replicas
	if level == nodeLevel {
		replicas = 1
	}
	var urls []string
	for i := range replicas {
		listener, err := t.listen()
		if err != nil {
			return "", err
		}
		dataDir := filepath.Join(t.dir, fmt.Sprint(name, ".", i))
		m := &member{level: level, dataDir: dataDir, listener: listener, url: "http://" + listener.Addr().String(), program: append(t.slowDisk(dataDir), t.program(level)...)}
		m.settings = slices.Concat([]string{"name=" + name, "http.address=" + listener.Addr().String(), "data.dir=" + m.dataDir, "auth.token=" + t.token}, own, t.everywhere)
		t.members, urls = append(t.members, m), append(urls, m.url)
	}
	list := strings.Join(urls, ",")
	for _, m := range t.members[first:] {
		if replicas > 1 {
			m.settings = append(m.settings, "replicas="+list)
		}
		var err error
		if t.embedded {
			err = m.embed(ctx, fail)
		} else {
			err = m.spawn(fail)
		}
		if err != nil {
			return "", err
		}
	}
	return list, nil
}

// slowDisk returns what runs a daemon with its syncs delayed. A commit is one synchronous write to its log,
// whose first file is enough for a few tasks.
func (t *tree) slowDisk(dataDir string) []string {
	if t.slowSync == 0 {
		return nil
	}
	return []string{
		"strace", "--daemonize", "--follow-forks", "--seccomp-bpf", "--output=/dev/null", "--trace=pwrite64",
		"--trace-path=" + filepath.Join(dataDir, "store", "00000000000000000001.wal"),
		fmt.Sprintf("--inject=pwrite64:delay_exit=%dus", t.slowSync.Microseconds()),
	}
}

func (t *tree) program(level string) []string {
	switch {
	case level == coordinatorLevel && t.openFiles > 0:
		return []string{"/bin/sh", "-c", fmt.Sprintf(`ulimit -n %d && exec "$0" "$@"`, t.openFiles), filepath.Join(t.bin, "coordinator")}
	case level == coordinatorLevel:
		return []string{filepath.Join(t.bin, "coordinator")}
	case level == nodeLevel && t.forkless:
		return []string{t.forklessProgram, forklessCommand}
	case level == nodeLevel && t.nodeProgram != "":
		return []string{t.nodeProgram}
	}
	return []string{filepath.Join(t.bin, "tiermaster")}
}

// listen takes a port below those that the kernel hands out, so no connection takes it during a restart.
func (t *tree) listen() (net.Listener, error) {
	for {
		t.nextPort++
		listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(t.nextPort))
		if !errors.Is(err, syscall.EADDRINUSE) {
			return listener, err
		}
	}
}

// first returns a level's first daemon.
func (t *tree) first(level string) *member {
	return t.members[slices.IndexFunc(t.members, func(m *member) bool { return m.level == level })]
}

// await asks until done says so or fails.
func await(ctx context.Context, done func() (bool, error)) error {
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if err := pause(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
}

func pause(ctx context.Context, length time.Duration) error {
	select {
	case <-time.After(length):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
