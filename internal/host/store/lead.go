package store

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

// barrier returns the index of a new entry, once that is committed.
func (r *Raft) barrier() (uint64, error) {
	var future raft.Future
	if err := r.await(func() raft.Future { future = r.raft.Barrier(0); return future }); err != nil {
		return 0, err
	}
	return future.(raft.IndexFuture).Index(), nil
}

// Leading reports whether this replica believes that it leads.
func (r *Raft) Leading() bool { return r.raft.State() == raft.Leader }

func (r *Raft) leadsIn(term uint64) bool { return r.Leading() && r.raft.CurrentTerm() == term }

// Lead implements Store.
func (r *Raft) Lead(ctx context.Context) (Tenure, error) {
	r.leading.Lock()
	defer r.leading.Unlock()
	r.tenure.Load().retire()
	for ctx.Err() == nil {
		turned := *r.turned.Load()
		var again <-chan time.Time
		if r.Leading() {
			if t := r.begin(); t != nil {
				return t, nil
			}
			// A handover that fails leaves this replica leading, with no news.
			again = time.After(patience / 10)
		}
		select {
		case <-turned:
		case <-again:
		case <-ctx.Done():
		case <-r.ctx.Done():
			return nil, ErrClosed
		}
	}
	return nil, ctx.Err()
}

// begin returns nil if the lead was lost meanwhile.
func (r *Raft) begin() *tenure {
	term := r.raft.CurrentTerm()
	index, err := r.barrier()
	if err != nil {
		return nil
	}
	t := &tenure{disk: r.disk, term: term, last: index, write: r.write, ended: make(chan struct{})}
	t.format = r.agreeOnFormat()
	t.prove = func() error { return r.prove(term) }
	// Stored before the check, so that either watchLead or the check sees a loss.
	r.tenure.Store(t)
	if !r.leadsIn(term) || r.ctx.Err() != nil {
		return nil
	}
	return t
}

func (r *Raft) write(entry []byte) (uint64, error) {
	var future raft.ApplyFuture
	if err := r.await(func() raft.Future { future = r.raft.Apply(entry, 0); return future }); err != nil {
		return 0, err
	}
	if counts, _ := future.Response().(bool); !counts {
		return 0, ErrNotLeader
	}
	return future.Index(), nil
}

// prove waits until a quorum has accepted a message of term that was sent after the call began.
// VerifyLeader alone is no proof: it also counts answers that were already on their way, and those
// of members with no vote. It serves to have heartbeats sent at once.
func (r *Raft) prove(term uint64) error {
	began := time.Now()
	for {
		confirmed := r.quorumSince(r.voters(), term, began)
		if !r.leadsIn(term) {
			return ErrNotLeader
		}
		if confirmed {
			return nil
		}
		if err := r.await(r.raft.VerifyLeader); err != nil {
			return err
		}
	}
}

func (r *Raft) quorumSince(voters []raft.ServerID, term uint64, since time.Time) bool {
	heard := 0
	for _, id := range voters {
		if id == r.id || r.transport.followedSince(id, term, since) {
			heard++
		}
	}
	return heard > len(voters)/2
}

// watchLead ends the Tenure with its term, and wakes whoever waits for a change.
func (r *Raft) watchLead() {
	for {
		select {
		case <-r.ctx.Done():
			return
		case leads := <-r.raft.LeaderCh():
			if len(r.members()) > 1 {
				r.logger.Info("the lead has changed", "leading", leads, "term", r.raft.CurrentTerm())
			}
		}
		if t := r.tenure.Load(); t != nil && !r.leadsIn(t.term) {
			t.end()
		}
		close(*r.turned.Swap(new(make(chan struct{}))))
	}
}

// watchLeader has a follower stand for election as soon as its patience is out. By itself Raft looks
// so seldom that it may take three times as long, and as long again to elect a lone replica.
func (r *Raft) watchLeader() {
	for {
		turned := *r.turned.Load()
		var look <-chan time.Time
		if !r.Leading() {
			look = time.After(patience/16 + rand.N(patience/8))
		}
		if r.raft.State() == raft.Follower && time.Since(r.raft.LastContact()) > patience && slices.Contains(r.voters(), r.id) {
			// Raft looks at once when its timeout is lowered.
			r.reload(func(c *raft.ReloadableConfig) { c.HeartbeatTimeout, c.ElectionTimeout = patience+1, patience+1 })
			r.reload(func(c *raft.ReloadableConfig) { c.HeartbeatTimeout, c.ElectionTimeout = patience, patience })
		}
		select {
		case <-r.ctx.Done():
			return
		case <-turned:
		case <-look:
		}
	}
}
