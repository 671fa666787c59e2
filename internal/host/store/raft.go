package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"slices"
	"sort"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/tasktier/tasktier/internal/host/store/wal"
)

const (
	// patience is how long a follower waits for its leader, and a leader for its quorum. It leaves
	// room for a split vote within three seconds.
	patience = 800 * time.Millisecond
	// trailingBytes of the log, and at least trailingEntries, outlast a snapshot, so that a follower
	// which is a little behind needs no snapshot.
	trailingBytes   = 4 << 20
	trailingEntries = 4
)

// RaftConfig is what a replica needs.
type RaftConfig struct {
	Dir *Dir
	// Name is the daemon's name, which its replicas share.
	Name string
	// URL is where the other replicas reach Handler.
	URL string
	// Replicas is the setting of that name. If it lists no other URL, an empty replica founds a group
	// of its own.
	Replicas []string
	// Token is asked at each dial, and Dial makes the TLS handshake if secure, so that tokens and
	// certificates may rotate. Neither is used by a replica that stays alone.
	Token func() string
	Dial  func(ctx context.Context, address string, secure bool) (net.Conn, error)
	// Log may be nil.
	Log *slog.Logger
}

// Raft is one replica of a coordinator's or branch's Store.
type Raft struct {
	*disk
	config    RaftConfig
	id        raft.ServerID
	stable    *wal.Stable
	stream    *stream
	transport *transport
	raft      *raft.Raft
	hush      *hush

	workers sync.WaitGroup
	// calls is read-locked while a future is awaited: one that meets a shutdown may never be answered.
	calls sync.RWMutex
	// reloading orders changes to Raft's settings, and changing those to the membership.
	reloading, changing sync.Mutex
	// moved maps a member's id to the URL that it last gave, which the membership may not have yet.
	moved sync.Map
	// formats maps a replica's id to the newest format of records that it said it reads.
	formats sync.Map

	leading sync.Mutex // held by Lead
	tenure  atomic.Pointer[tenure]
	// turned is closed, and replaced, when this replica gains or loses the lead.
	turned atomic.Pointer[chan struct{}]
}

// OpenRaft starts a replica. It does not wait for the others: serve Handler, then call Lead.
func OpenRaft(config RaftConfig) (*Raft, error) {
	config.URL = canonical(config.URL)
	seeds := []string{config.URL}
	for _, url := range config.Replicas {
		seeds = append(seeds, canonical(url))
	}
	slices.Sort(seeds)
	config.Replicas = slices.Compact(seeds)

	d, stable, err := openReplica(config.Dir, config.Log)
	if err != nil {
		return nil, err
	}
	if err := identify(d, stable); err != nil {
		return nil, errors.Join(err, stable.Close(), d.log.Close())
	}
	r := &Raft{disk: d, config: config, stable: stable, id: raft.ServerID(stable.Value(keyID)), hush: newHush(d.logger)}
	r.turned.Store(new(make(chan struct{})))
	if err := r.start(); err != nil {
		r.cancel()
		return nil, errors.Join(err, r.transport.Close(), stable.Close(), d.log.Close())
	}
	r.workers.Go(r.transport.relay)
	r.workers.Go(r.watchLead)
	r.workers.Go(r.watchLeader)
	r.workers.Go(r.keepMembership)
	r.workers.Go(func() { d.keepCompact(r.compact) })
	return r, nil
}

func openReplica(dir *Dir, logger *slog.Logger) (*disk, *wal.Stable, error) {
	d, err := openDisk(dir, logger)
	if err != nil {
		return nil, nil, err
	}
	stable, err := wal.OpenStable(filepath.Join(d.dir, "replica"))
	if err != nil {
		return nil, nil, errors.Join(advise(err), d.log.Close())
	}
	return d, stable, nil
}

// identify gives an empty replica its id.
func identify(d *disk, stable *wal.Stable) error {
	switch {
	case stable.Value(keyID) != "":
		return nil
	case d.last() > 0:
		return fmt.Errorf("%w: %s was lost, and with it this replica's id and votes; start it empty if it has fellows, or else run it once with --recover",
			wal.ErrDamaged, filepath.Join(d.dir, "replica"))
	}
	return stable.Put(map[string]string{keyID: newID()})
}

func (r *Raft) start() (err error) {
	c := raft.DefaultConfig()
	c.LocalID = r.id
	c.Logger = raftLogger(r.logger)
	c.HeartbeatTimeout, c.ElectionTimeout, c.LeaderLeaseTimeout = patience, patience, patience
	// Followers serve nothing, so they need not hear of a commit soon.
	c.CommitTimeout = 250 * time.Millisecond
	// Snapshots follow bytes, not entries: see keepCompact.
	c.SnapshotThreshold = 1 << 62
	c.ShutdownOnRemove = false
	c.NoLegacyTelemetry = true
	r.stream = newStream(r)
	r.transport = newTransport(r, c.Logger)
	if r.raft, err = raft.NewRaft(c, &fsm{disk: r.disk}, guardedLog{r.log, r.disk}, r.stable, r.snapshots, r.transport); err != nil {
		// Raft does not say which file it could not read.
		_, image, snapshotErr := r.open(r.base.Load(), 0)
		if snapshotErr != nil {
			return advise(snapshotErr)
		}
		_ = image.Close()
		return advise(fmt.Errorf("%w: %s: %w", wal.ErrDamaged, r.dir, err))
	}
	r.transport.raft.Store(r.raft)
	if r.last() == 0 && len(r.config.Replicas) == 1 {
		if err := r.found([]greeting{r.greeting()}); err != nil {
			return errors.Join(err, r.raft.Shutdown().Error())
		}
	}
	return nil
}

// await runs a call to Raft and waits for its outcome.
func (r *Raft) await(call func() raft.Future) error {
	r.calls.RLock()
	defer r.calls.RUnlock()
	if r.ctx.Err() != nil {
		return ErrClosed
	}
	err := call().Error()
	if errors.Is(err, raft.ErrNotLeader) || errors.Is(err, raft.ErrLeadershipLost) || errors.Is(err, raft.ErrLeadershipTransferInProgress) {
		return fmt.Errorf("%w: %w", ErrNotLeader, err)
	}
	return err
}

func (r *Raft) reload(change func(*raft.ReloadableConfig)) {
	r.reloading.Lock()
	defer r.reloading.Unlock()
	c := r.raft.ReloadableConfig()
	change(&c)
	if err := r.raft.ReloadConfig(c); err != nil {
		r.logger.Error("Raft refused its settings", "error", err)
	}
}

func (r *Raft) compact() error {
	last := r.log.Last()
	fit := sort.Search(int(min(last, trailingBytes)), func(n int) bool { return r.log.BytesAfter(last-uint64(n)) > trailingBytes })
	r.reload(func(c *raft.ReloadableConfig) { c.TrailingLogs = uint64(max(fit-1, trailingEntries)) })
	return r.await(func() raft.Future { return r.raft.Snapshot() })
}

// Close hands the lead to another replica, if it can, and stops this one.
func (r *Raft) Close() error {
	if r.Leading() && len(r.voters()) > 1 {
		if err := r.await(r.raft.LeadershipTransfer); err != nil {
			r.logger.Info("could not hand over the lead; the others will elect a leader", "error", err)
		}
	}
	r.cancel()
	r.workers.Wait()
	r.tenure.Load().retire()
	r.calls.Lock()
	defer r.calls.Unlock()
	if r.raft.State() == raft.Shutdown {
		return nil
	}
	return errors.Join(r.raft.Shutdown().Error(), r.stable.Close(), r.log.Close())
}

func canonical(url string) string { return strings.TrimRight(url, "/") }
