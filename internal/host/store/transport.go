package store

import (
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// transport is Raft's own, with the changes that its methods describe.
type transport struct {
	*raft.NetworkTransport
	replica *Raft
	raft    atomic.Pointer[raft.Raft] // nil while Raft starts
	relayed chan raft.RPC

	mu       sync.Mutex
	followed map[raft.ServerID]contact
}

// contact is the last message that a follower accepted.
type contact struct {
	term uint64
	sent time.Time
}

func newTransport(r *Raft, logger hclog.Logger) *transport {
	t := &transport{replica: r, relayed: make(chan raft.RPC), followed: map[raft.ServerID]contact{}}
	t.NetworkTransport = raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream:  r.stream,
		Logger:  logger,
		MaxPool: 2,
		// One commit is made at a time, so a pipeline would add only goroutines.
		MaxRPCsInFlight:         1,
		MsgpackUseNewTimeFormat: true,
	})
	return t
}

// SetHeartbeatHandler declines the fast path, which changes the term beside Raft's main goroutine:
// a deposed leader could stamp an entry with its successor's term.
func (t *transport) SetHeartbeatHandler(func(raft.RPC)) {}

// locate returns where a member is now.
func (t *transport) locate(id raft.ServerID, listed raft.ServerAddress) raft.ServerAddress {
	return address(id, t.replica.urlOf(raft.Server{ID: id, Address: listed}))
}

// AppendEntries notes who follows. It also holds on to entries for a follower that is away: after a
// few errors Raft would sleep for ten seconds, though that follower were back and its vote needed.
func (t *transport) AppendEntries(id raft.ServerID, to raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	heartbeat := req.PrevLogEntry == 0 && len(req.Entries) == 0
	for {
		sent := time.Now()
		err := t.NetworkTransport.AppendEntries(id, t.locate(id, to), req, resp)
		if err == nil && resp.Term <= req.Term {
			t.noteContact(id, contact{req.Term, sent})
		}
		if err == nil || heartbeat || !t.awaitReturn(id, req.Term) {
			return err
		}
	}
}

// awaitReturn waits until a member answers a heartbeat. It gives up once there is no call to.
func (t *transport) awaitReturn(id raft.ServerID, term uint64) bool {
	for failed := time.Now(); pause(t.replica.ctx, patience/16); {
		if t.raft.Load() == nil {
			return false
		}
		if _, member := t.replica.member(id); !member || !t.replica.leadsIn(term) {
			return false
		}
		if t.followedSince(id, term, failed) {
			return true
		}
	}
	return false
}

func (t *transport) noteContact(id raft.ServerID, c contact) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if old := t.followed[id]; c.term > old.term || c.term == old.term && c.sent.After(old.sent) {
		t.followed[id] = c
	}
}

// followedSince reports whether a member accepted a message of term that was sent after since.
func (t *transport) followedSince(id raft.ServerID, term uint64, since time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.followed[id].term == term && t.followed[id].sent.After(since)
}

// RequestPreVote asks again after a refusal. The follower that misses the leader first is refused
// by those that have yet to, and may be the only one whose log can win.
func (t *transport) RequestPreVote(id raft.ServerID, to raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	for tries := 3; ; tries-- {
		err := t.NetworkTransport.RequestPreVote(id, t.locate(id, to), req, resp)
		settled := err == nil && (resp.Granted || resp.Term > req.Term)
		if settled || tries == 1 || !pause(t.replica.ctx, patience/4) {
			return err
		}
	}
}

func (t *transport) RequestVote(id raft.ServerID, to raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	return t.NetworkTransport.RequestVote(id, t.locate(id, to), req, resp)
}

func (t *transport) InstallSnapshot(id raft.ServerID, to raft.ServerAddress, req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, data io.Reader) error {
	err := t.NetworkTransport.InstallSnapshot(id, t.locate(id, to), req, resp, data)
	if err != nil {
		t.awaitReturn(id, req.Term)
	}
	return err
}
