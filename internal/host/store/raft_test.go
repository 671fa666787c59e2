package store

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/tasktier/tasktier/tier"
)

func TestLeaderDiesAndReturns(t *testing.T) {
	t.Parallel()
	g := startGroup(t, 3)
	first, tenure := g.lead()
	first.kill()
	<-tenure.Ended()
	g.commit(put("b", "2"))
	first.start()
	// The next commit needs the vote and the log of the one that returned.
	second, _ := g.lead()
	second.stop()
	g.commit(put("c", "3"))
	g.expect(map[string]string{"a": "1", "b": "2", "c": "3"})
}

func TestEntryOfAnEarlierTenureIsNotAppliedInALaterTerm(t *testing.T) {
	t.Parallel()
	g := startGroup(t, 1)
	h, old := g.lead()
	h.stop()
	h.start()
	_, current := g.lead()
	// As when the lead is lost and regained between a commit's check and Raft's taking its entry.
	late := &tenure{disk: h.disk, term: old.(*tenure).term, write: h.write, ended: make(chan struct{})}
	if late.Commit(put("a", "stale")) == nil {
		t.Error("the stale commit succeeded")
	}
	check(current.Commit(put("b", "2")))
	want := map[string]string{"a": "1", "b": "2"}
	expect(t, current, want)
	check(h.compact())
	g.expect(want)
}

func TestEmptyCommitCountsNoAnswerThatWasAlreadyOnItsWay(t *testing.T) {
	t.Parallel()
	g := startGroup(t, 3)
	eventually(t, "an empty commit succeeds with no entry", func() bool {
		leader, tenure := g.lead()
		last := leader.last()
		return tenure.Commit(nil) == nil && leader.last() == last
	})
	leader, tenure := g.lead()
	leader.deaf.Lock()
	// Each follower has at most two calls open, so this includes a heartbeat.
	eventually(t, "answers are held back", func() bool { return leader.held.Load() >= 3 || !leader.Leading() })
	leader.cut.Store(true)
	asked, outcome := make(chan struct{}), make(chan error)
	go func() {
		close(asked)
		outcome <- tenure.Commit(nil)
	}()
	<-asked
	pause(t.Context(), patience/20)
	leader.deaf.Unlock()
	if <-outcome == nil {
		t.Fatal("a leader that was cut off before the call proved that it leads")
	}
}

func TestCommitOfACutOffLeaderIsSettled(t *testing.T) {
	t.Parallel()
	g := startGroup(t, 3)
	old, deposed := g.lead()
	old.cut.Store(true)
	if deposed.Commit(put("a", "lost")) == nil {
		t.Fatal("a commit succeeded with no quorum")
	}
	g.commit(put("b", "2"))
	old.cut.Store(false)
	leader, _ := g.lead()
	last := leader.last()
	eventually(t, "the old leader has the new log", func() bool { return old.raft.CommitIndex() >= last })
	expect(t, &tenure{disk: old.disk, last: last}, map[string]string{"a": "1", "b": "2"})
}

// It is not parallel, since its load could cost the other tests their leaders.
func TestLargeCommitsReachAFollowerBySnapshot(t *testing.T) {
	g := startGroup(t, 3)
	behind := g.followers()[0]
	behind.kill()
	want, value := map[string]string{"a": "1"}, strings.Repeat("x", 200)
	var records []tier.Record
	for i := range 200_000 {
		want["k"+strconv.Itoa(i)] = value
		records = append(records, put("k"+strconv.Itoa(i), value)...)
	}
	// On a slow machine this can cost the lead and be stored all the same. So look first, as the loop does.
	eventually(t, "the large commit is stored", func() bool {
		_, tenure := g.lead()
		return len(must(tenure.Records())) > 1 || tenure.Commit(records) == nil
	})
	for range 2 * trailingEntries {
		g.commit(put("a", "1"))
	}
	for _, h := range g.hosts {
		if h != behind {
			eventually(t, "the log is dropped", func() bool {
				return h.Stats().LogBytes < minLogBytes || h.compact() == nil && h.Stats().LogBytes < minLogBytes
			})
		}
	}
	behind.start()
	g.commit(put("a", "1"))
	leader, _ := g.lead()
	last := leader.last()
	eventually(t, "the follower has caught up", func() bool { return behind.log.Last() >= last })
	if behind.Stats().SnapshotBytes < 40e6 {
		t.Fatalf("the follower has %+v", behind.Stats())
	}
	expect(t, &tenure{disk: behind.disk, last: last}, want)
}

func TestTLSAndARotatedToken(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 2, true)
	g.hosts[0].start()
	g.hosts[1].start()
	g.commit(put("a", "1"))
	g.token.Store("second")
	g.hosts[1].kill()
	g.hosts[1].start()
	g.commit(put("b", "2"))
	g.expect(map[string]string{"a": "1", "b": "2"})
}

func TestHandlerRefusesWhatIsNotAFellow(t *testing.T) {
	t.Parallel()
	h := startGroup(t, 1).hosts[0]
	for body, want := range map[string]string{
		`{`:  "unexpected EOF",
		`{}`: "needs an id",
		`{"id": "x", "url": "http://127.0.0.1:1", "name": "other", "kind": "branch"}`:  "must share their name",
		`{"id": "x", "url": "` + h.server.URL + `", "name": "test", "kind": "branch"}`: "check http.advertise",
	} {
		w := httptest.NewRecorder()
		h.Handler().ServeHTTP(w, httptest.NewRequest(http.MethodPost, Path, strings.NewReader(body)))
		if w.Code != http.StatusConflict || !strings.Contains(w.Body.String(), want) {
			t.Errorf("%s got %d %s", body, w.Code, w.Body)
		}
	}
	_, err := h.stream.Dial(address("former", h.server.URL), 0)
	refused(t, err, "another replica has this address")
	if len(h.Replicas()) != 1 {
		t.Errorf("the members are %v", h.Replicas())
	}
}
