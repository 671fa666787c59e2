// Package devtree owns a whole tree of real daemons on this machine: starting it, letting tierctl
// find it, and ending it so that no process or file is left.
package devtree

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/tier"
)

// The names of the two daemons that every tree has. Its zones are az-a, az-b and so on, and its
// nodes n1, n2 and so on across the zones.
const (
	Coordinator = "coordinator"
	Cluster     = "cluster"
)

// MaxZones is how many zones have a name.
const MaxZones = 26

// Options describes a tree: a coordinator, a cluster, its zones and their nodes.
type Options struct {
	// Bin is the directory of the daemons. By default they are beside this executable, or on PATH.
	Bin string
	// Nodes is for each zone.
	Zones, Nodes int
	// Port is where the coordinator listens, with the other daemons on the ports after it. Those
	// that are taken are passed over. Zero is anywhere.
	Port int
	// Announce lets this user's other processes find the tree, through Newest. It also clears away
	// the announced trees whose owners were killed.
	Announce bool
	// Settings has more settings, as key=value. Each goes to the daemons that it has a meaning
	// for: routes to the coordinator, pool to the zones, node to the nodes, history to all.
	Settings []string
}

// Tree is a running tree. Only one goroutine may use it.
type Tree struct {
	// URL is the coordinator's. Token is the admin's, at every daemon.
	URL, Token string
	// Dir has each daemon's properties, log and data directory. Stop removes it.
	Dir string
	// Client calls the coordinator.
	Client *client.Client
	// Uncleared says why an earlier tree could not be cleared away.
	Uncleared error

	options Options
	// daemons are in the order of their start, parents first.
	daemons []*Daemon
	ports   portSource
	notice  *os.File
}

// Start returns once the coordinator sees every node. After an error nothing is left running.
func Start(ctx context.Context, options Options) (*Tree, error) {
	if runtime.GOOS != "linux" {
		return nil, errors.New("nodes run only on Linux; start the tree there, and point --url at it")
	}
	dir, err := os.MkdirTemp("", dirPrefix)
	if err == nil {
		dir, err = filepath.Abs(dir)
	}
	if err != nil {
		return nil, err
	}
	t := &Tree{Token: strings.ToLower(rand.Text()), Dir: dir, options: options, ports: newPortSource(options.Port)}
	if err := t.start(ctx); err != nil {
		return nil, errors.Join(err, t.Stop())
	}
	return t, nil
}

func (t *Tree) start(ctx context.Context) error {
	if t.options.Announce {
		if err := t.announce(); err != nil {
			return err
		}
		// This can take seconds, for which the notice makes others wait.
		t.Uncleared = sweepAbandoned()
	}
	if err := os.WriteFile(filepath.Join(t.Dir, "token"), []byte(t.Token+"\n"), 0o600); err != nil {
		return err
	}
	// The coordinator starts last, so that its first try at its tier succeeds, but has the first port.
	firstPort := t.ports.take()
	cluster, err := t.add(ctx, Cluster, clusterRole, 0, "tier.kind=branch", "tier.level=cluster")
	if err != nil {
		return err
	}
	for z := range t.options.Zones {
		name := "az-" + string(rune('a'+z))
		zone, err := t.add(ctx, name, zoneRole, 0, "tier.kind=branch", "tier.level=az", "tier.labels.zone="+name, "tier.parent="+cluster.URL)
		if err != nil {
			return err
		}
		for n := range t.options.Nodes {
			if _, err := t.add(ctx, "n"+strconv.Itoa(z*t.options.Nodes+n+1), nodeRole, 0, "tier.parent="+zone.URL); err != nil {
				return err
			}
		}
	}
	coordinator, err := t.add(ctx, Coordinator, coordinatorRole, firstPort, "tiers."+Cluster+".urls="+cluster.URL)
	if err != nil {
		return err
	}
	t.URL = coordinator.URL
	if t.Client, err = client.New(client.Config{URLs: []string{t.URL}, Token: t.Token}); err != nil {
		return err
	}
	if err := t.awaitJoins(ctx); err != nil {
		return err
	}
	return t.updateNotice(t.URL)
}

// awaitJoins waits for the summaries to reach the top, so that the first task is not refused.
func (t *Tree) awaitJoins(ctx context.Context) error {
	nodes := t.options.Zones * t.options.Nodes
	for deadline := time.Now().Add(startTimeout); ; time.Sleep(10 * time.Millisecond) {
		top, err := t.Client.Tree(ctx, 1)
		if err != nil {
			return err
		}
		if top.Nodes >= nodes {
			if top, err = t.Client.Tree(ctx, 0); err != nil || countActive(top) >= len(t.daemons) {
				return err
			}
		}
		if err := t.Check(); err != nil {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("after %s the coordinator sees only %d of %d nodes%s", startTimeout, top.Nodes, nodes, t.daemons[len(t.daemons)-1].lastWords())
		}
	}
}

func countActive(tree tier.Tree) (n int) {
	for _, child := range tree.Children {
		n += countActive(child)
	}
	if tree.State == tier.Active {
		n++
	}
	return n
}

// Daemons returns the daemons that Start started, which leaves out a pool's nodes.
func (t *Tree) Daemons() []*Daemon { return slices.Clone(t.daemons) }

// Daemon returns the daemon of that name, or nil.
func (t *Tree) Daemon(name string) *Daemon {
	if i := slices.IndexFunc(t.daemons, func(d *Daemon) bool { return d.Name == name }); i >= 0 {
		return t.daemons[i]
	}
	return nil
}

// Check returns an error about the first daemon that is not running.
func (t *Tree) Check() (err error) {
	for _, d := range t.daemons {
		err = cmp.Or(err, d.Exited())
	}
	return err
}
