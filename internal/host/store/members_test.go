package store

import (
	"errors"
	"slices"
	"testing"

	"github.com/tasktier/tasktier/task"
)

var first = map[string]string{"a": "1"}

// staysEmpty has a replica make its round of greetings, and checks that it founded nothing.
func staysEmpty(t *testing.T, h *host) {
	t.Helper()
	h.greetAll("")
	if h.last() != 0 || h.Leading() {
		t.Fatalf("an empty replica founded a group: %v", h.Replicas())
	}
}

func TestGroupIsFoundedOnceAllHaveStartedInAnyOrder(t *testing.T) {
	t.Parallel()
	for _, order := range [][]int{{0, 1, 2}, {2, 0, 1}, {1, 2, 0}} {
		g := newGroup(t, 3, false)
		for _, i := range order[:2] {
			g.hosts[i].start()
			staysEmpty(t, g.hosts[i])
		}
		g.hosts[order[2]].start()
		g.commit(put("a", "1"))
		g.settle(3)
	}
}

func TestWipedReplicaRejoinsAsANewMember(t *testing.T) {
	t.Parallel()
	g := startGroup(t, 3)
	for _, h := range g.hosts {
		old := h.id
		h.wipe()
		h.start()
		g.settle(3)
		if _, still := h.member(old); still || h.id == old {
			t.Fatalf("%s is still among %v", old, h.Replicas())
		}
	}
	g.expect(first)
}

func TestWipedReplicasFoundNoSecondGroup(t *testing.T) {
	t.Parallel()
	g := startGroup(t, 3)
	hosts := slices.SortedFunc(slices.Values(g.hosts), func(a, b *host) int {
		return slices.Compare([]byte(a.server.URL), []byte(b.server.URL))
	})
	hosts[2].kill()
	for _, h := range hosts[:2] {
		h.wipe()
	}
	for _, h := range hosts {
		h.start()
		staysEmpty(t, hosts[0])
	}
	staysEmpty(t, hosts[1])

	// That is a lost quorum, which the survivor recovers from.
	hosts[2].offline(func(dir *Dir) { check(Recover(dir, false)) })
	hosts[2].start()
	g.settle(3)
	hosts[2].kill()
	g.expect(first)
}

func TestReplicasHealOnNewAddresses(t *testing.T) {
	t.Parallel()
	g := startGroup(t, 3)
	for _, movers := range [][]*host{g.hosts[:1], g.hosts[1:], g.hosts} {
		for _, h := range movers {
			h.kill()
			h.move()
		}
		for _, h := range movers {
			h.start()
		}
		g.settle(3)
		g.expect(first)
	}
}

func TestLoneReplicaRecordsItsNewAddress(t *testing.T) {
	t.Parallel()
	g := startGroup(t, 1)
	g.hosts[0].kill()
	g.hosts[0].move()
	g.hosts[0].start()
	g.settle(1)
	eventually(t, "the log can be compacted with no further commit", func() bool { return g.hosts[0].compact() == nil })
	g.expect(first)
}

// asLeader calls the leader, and again if it turns out not to be.
func (g *group) asLeader(call func(*host) error) (err error) {
	eventually(g.t, "the leader answers", func() bool {
		leader, _ := g.lead()
		err = call(leader)
		return !errors.Is(err, ErrNotLeader)
	})
	return err
}

func (g *group) removeReplica(id string) error {
	return g.asLeader(func(h *host) error { return h.RemoveReplica(g.t.Context(), id) })
}

func (g *group) addReplica(url string) error {
	return g.asLeader(func(h *host) error {
		_, err := h.AddReplica(g.t.Context(), url)
		return err
	})
}

func TestGrowFromOneRemoveTheLeaderAndAddItBack(t *testing.T) {
	t.Parallel()
	g := startGroup(t, 1)
	for range 2 {
		h := g.add()
		h.start()
		check(g.addReplica(h.server.URL + "/"))
	}
	g.settle(3)
	removed, _ := g.lead()
	if err := g.removeReplica(string(removed.id)); err != nil && !errors.Is(err, task.ErrNotFound) {
		t.Fatal(err)
	}
	eventually(t, "it stands down", func() bool { return !removed.Leading() })
	g.commit(put("b", "2"))
	removed.greetAll("")
	if leader, _ := g.lead(); len(leader.Replicas()) != 2 {
		t.Fatalf("a removed replica came back by itself: %v", leader.Replicas())
	}
	check(g.addReplica(removed.server.URL))
	g.settle(3)
	g.expect(map[string]string{"a": "1", "b": "2"})
}

func TestChangesThatWouldDoHarmAreRefused(t *testing.T) {
	t.Parallel()
	g, other := startGroup(t, 3), startGroup(t, 1)
	refused(t, other.removeReplica(string(other.hosts[0].id)), "the last with a vote")
	refused(t, g.addReplica(other.hosts[0].server.URL), "another group")
	refused(t, g.addReplica("127.0.0.1:1"), "url: must be")
	refused(t, g.removeReplica("nobody"), "no replica has the id")
	followers := g.followers()
	down := string(followers[0].id)
	followers[0].kill()
	refused(t, g.addReplica(followers[0].server.URL), "start the new replica first")
	refused(t, g.removeReplica(string(followers[1].id)), "too few would answer")
	check(g.removeReplica(down))
	g.settle(2)
}
