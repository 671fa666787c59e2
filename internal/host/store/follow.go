package store

import (
	"io"
	"slices"

	"github.com/hashicorp/raft"
)

// Raft 1.7 mishandles a follower's log around a snapshot (hashicorp/raft#697). It wipes the log for
// every snapshot that it is sent, even one that the log already goes past, yet remembers where the log
// ended. And it refuses entries that follow the snapshot once it has taken any. So a single lost reply
// has it install that snapshot for ever, or panic. The relay puts each request in terms that are safe.

// Consumer returns the requests that relay passes on.
func (t *transport) Consumer() <-chan raft.RPC { return t.relayed }

// relay passes the other replicas' requests to Raft, in order, until the store is closed.
func (t *transport) relay() {
	for {
		select {
		case <-t.replica.ctx.Done():
			return
		case rpc := <-t.NetworkTransport.Consumer():
			switch request := rpc.Command.(type) {
			case *raft.InstallSnapshotRequest:
				t.install(rpc, request)
			case *raft.AppendEntriesRequest:
				skipCovered(request, t.replica.base.Load().Index)
				t.pass(rpc)
			default:
				t.pass(rpc)
			}
		}
	}
}

func (t *transport) pass(rpc raft.RPC) {
	select {
	case t.relayed <- rpc:
	case <-t.replica.ctx.Done():
	}
}

// ask passes on a request, and waits for Raft's answer.
func (t *transport) ask(command raft.WithRPCHeader, body io.Reader) raft.RPCResponse {
	answers := make(chan raft.RPCResponse, 1)
	t.pass(raft.RPC{Command: command, Reader: body, RespChan: answers})
	select {
	case answer := <-answers:
		return answer
	case <-t.replica.ctx.Done():
		return raft.RPCResponse{Error: ErrClosed}
	}
}

// skipCovered leaves out of a request what the snapshot covers. That is committed, so every leader
// has the same, and the log need not be asked for entries that it may not have.
func skipCovered(request *raft.AppendEntriesRequest, covered uint64) {
	if request.PrevLogEntry > covered {
		return
	}
	// What lies past the request has not been compared, and must not be taken for committed.
	request.LeaderCommitIndex = min(request.LeaderCommitIndex, request.PrevLogEntry+uint64(len(request.Entries)))
	request.Entries = slices.DeleteFunc(request.Entries, func(entry *raft.Log) bool { return entry.Index <= covered })
	request.PrevLogEntry, request.PrevLogTerm = 0, 0
}

// install has Raft install a snapshot only if the replica lacks its last entry.
func (t *transport) install(rpc raft.RPC, request *raft.InstallSnapshotRequest) {
	probe := raft.AppendEntriesRequest{RPCHeader: request.RPCHeader, Term: request.Term, PrevLogEntry: request.LastLogIndex, PrevLogTerm: request.LastLogTerm}
	skipCovered(&probe, t.replica.base.Load().Index)
	if reply, ok := t.ask(&probe, nil).Response.(*raft.AppendEntriesResponse); ok && reply.Success {
		go func() {
			_, err := io.Copy(io.Discard, rpc.Reader)
			rpc.Respond(&raft.InstallSnapshotResponse{RPCHeader: reply.RPCHeader, Term: reply.Term, Success: true}, err)
		}()
		return
	}
	answer := t.ask(request, rpc.Reader)
	if reply, ok := answer.Response.(*raft.InstallSnapshotResponse); ok && reply.Success {
		// Raft forgets where its log ended only for an entry that conflicts. Entry 0 does, and guardedLog stores nothing for it.
		t.ask(&raft.AppendEntriesRequest{RPCHeader: request.RPCHeader, Term: request.Term, Entries: []*raft.Log{{Term: 1, Type: raft.LogNoop}}}, nil)
	}
	rpc.Respond(answer.Response, answer.Error)
}
