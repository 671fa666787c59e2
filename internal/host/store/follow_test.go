package store

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/raft"
)

// tutor plays a leader of term 9 to a real replica, through Raft's own transport.
type tutor struct {
	t        *testing.T
	from, to *host
}

func newTutor(t *testing.T) tutor {
	g := newGroup(t, 3, false) // The third never starts, so no group is founded.
	u := tutor{t, g.hosts[0], g.hosts[1]}
	for _, h := range g.hosts[:2] {
		h.start()
		check(h.enter("group"))
	}
	return u
}

func (u tutor) header() raft.RPCHeader {
	return raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(u.from.id), Addr: []byte(address(u.from.id, u.from.server.URL))}
}

// send appends the entries of one term that follow prev, through last, and says that they are committed if they are its own.
func (u tutor) send(prev, prevTerm, last, term uint64) {
	u.t.Helper()
	request := raft.AppendEntriesRequest{RPCHeader: u.header(), Term: 9, PrevLogEntry: prev, PrevLogTerm: prevTerm}
	for index := prev + 1; index <= last; index++ {
		request.Entries = append(request.Entries, &raft.Log{Index: index, Term: term, Data: must(encodeEntry(term, put("a", "1")))})
	}
	if term == 9 {
		request.LeaderCommitIndex = last
	}
	var reply raft.AppendEntriesResponse
	check(u.from.transport.NetworkTransport.AppendEntries(u.to.id, address(u.to.id, u.to.server.URL), &request, &reply))
	if !reply.Success {
		u.t.Fatalf("the entries after %d were refused", prev)
	}
}

func (u tutor) install(index uint64) {
	u.t.Helper()
	var image bytes.Buffer
	check(writeImage(&image, func(visitor) error { return nil }))
	members := raft.Configuration{Servers: []raft.Server{{ID: u.from.id, Address: address(u.from.id, u.from.server.URL)}}}
	request := raft.InstallSnapshotRequest{
		RPCHeader: u.header(), SnapshotVersion: raft.SnapshotVersionMax, Term: 9, LastLogIndex: index, LastLogTerm: 9,
		Configuration: raft.EncodeConfiguration(members), ConfigurationIndex: 1, Size: int64(image.Len()),
	}
	var reply raft.InstallSnapshotResponse
	check(u.from.transport.NetworkTransport.InstallSnapshot(u.to.id, address(u.to.id, u.to.server.URL), &request, &reply, &image))
	if !reply.Success {
		u.t.Fatal("the snapshot was refused")
	}
}

func (u tutor) endsAt(last uint64) {
	u.t.Helper()
	if believed, stored := u.to.raft.LastIndex(), u.to.last(); believed != last || stored != last {
		u.t.Fatalf("Raft's log ends at %d, and the disk's at %d; want %d", believed, stored, last)
	}
}

func TestAFollowerKeepsWhatItTookAfterASnapshotThoughItsReplyWasLost(t *testing.T) {
	t.Parallel()
	u := newTutor(t)
	u.install(10)
	u.send(10, 9, 13, 9)
	u.send(10, 9, 14, 9)
	for _, index := range []uint64{10, 12, 8} {
		u.install(index)
		u.endsAt(14)
		u.send(index, 9, 14, 9)
	}
	u.send(14, 9, 15, 9)
	u.endsAt(15)
}

func TestASnapshotReplacesALogThatWentAnotherWay(t *testing.T) {
	t.Parallel()
	for _, last := range []uint64{7, 10, 13} {
		u := newTutor(t)
		u.send(0, 0, last, 2)
		u.install(10)
		u.endsAt(10)
		u.send(10, 9, 11, 9)
		u.endsAt(11)
	}
}

func TestALogThatACrashLeftBesideItsReplacementIsDropped(t *testing.T) {
	t.Parallel()
	u := newTutor(t)
	u.send(0, 0, 13, 2)
	segment := must(filepath.Glob(u.to.path + "/store/*.wal"))[0]
	former := must(os.ReadFile(segment))
	u.install(10)
	u.to.kill()
	check(os.WriteFile(segment, former, 0o600))
	u.to.start()
	u.endsAt(10)
}
