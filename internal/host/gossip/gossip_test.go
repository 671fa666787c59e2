package gossip

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/memberlist"
)

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for end := time.Now().Add(2 * time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// pool is a branch whose replicas keep their URLs from one start to the next.
type pool struct {
	t        testing.TB
	name     string
	beat     time.Duration
	urls     []string
	replicas []atomic.Pointer[daemon]
}

type daemon struct {
	*Member
	tokens  atomic.Pointer[[]string]
	told    sync.Map // what Suspect last said of each id
	stopped sync.Once
}

func (d *daemon) stop()                { d.stopped.Do(func() { d.Close() }) }
func (d *daemon) use(tokens ...string) { d.tokens.Store(&tokens) }

func newPool(t testing.TB, name string, replicas int) *pool {
	p := &pool{t: t, name: name, beat: 20 * time.Millisecond, replicas: make([]atomic.Pointer[daemon], replicas)}
	for i := range replicas {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			if d := p.replicas[i].Load(); d != nil && req.Header.Get("Authorization") == "Bearer admin" {
				d.Handler().ServeHTTP(w, req)
			}
		}))
		t.Cleanup(server.Close)
		p.urls = append(p.urls, server.URL)
	}
	return p
}

func (p *pool) start(d *daemon, config Config) *daemon {
	d.use("secret")
	config.Address = "127.0.0.1:0"
	config.Tokens = func() []string { return *d.tokens.Load() }
	config.Seeds = func(ctx context.Context) []Seed { return Fetch(ctx, http.DefaultClient, "admin", p.urls) }
	var err error
	if d.Member, err = start(config, p.beat); err != nil {
		p.t.Fatal(err)
	}
	p.t.Cleanup(d.stop)
	return d
}

func (p *pool) replica(i int) *daemon {
	d := &daemon{}
	p.start(d, Config{URL: p.urls[i], Pool: func() string { return p.name }, Suspect: func(id string, suspected bool) { d.told.Store(id, suspected) }})
	p.replicas[i].Store(d)
	return d
}

func (p *pool) child(id string) *daemon {
	d := p.start(&daemon{}, Config{})
	d.SetID(id)
	return d
}

func (p *pool) awaitVerdict(replica *daemon, id string, suspected bool) {
	p.t.Helper()
	eventually(p.t, fmt.Sprintf("suspicion of %s is %v", id, suspected), func() bool {
		told, _ := replica.told.Load(id)
		return told == suspected && slices.Contains(replica.roster.suspected(), id) == suspected
	})
}

// awaitWhole waits until the members see each other and nobody else.
func (p *pool) awaitWhole(members ...*daemon) {
	p.t.Helper()
	eventually(p.t, "the pool is whole", func() bool {
		for _, d := range members {
			if d.list.NumMembers() != len(members) || slices.ContainsFunc(members, func(other *daemon) bool { return !d.roster.has(other.address) }) {
				return false
			}
		}
		return true
	})
}

func TestChildFollowsTheReplicasThroughRestarts(t *testing.T) {
	t.Parallel()
	p := newPool(t, "a", 2)
	child := p.child("n1")
	for range 2 {
		first, second := p.replica(0), p.replica(1)
		eventually(t, "the child has both URLs", func() bool { return slices.Equal(child.Replicas(), slices.Sorted(slices.Values(p.urls))) })
		p.awaitVerdict(second, "n1", false)
		first.stop()
		eventually(t, "the child has one URL", func() bool { return slices.Equal(child.Replicas(), p.urls[1:]) })
		second.stop()
	}
}

func TestChildIsSuspectedOnlyWhenNoMemberHasItsID(t *testing.T) {
	t.Parallel()
	p := newPool(t, "a", 1)
	replica, one, other := p.replica(0), p.child(""), p.child("")
	p.awaitWhole(replica, one, other)
	one.SetID("zone")
	other.SetID("zone")
	p.awaitVerdict(replica, "zone", false)
	one.stop()
	p.awaitWhole(replica, other)
	p.awaitVerdict(replica, "zone", false)
	other.stop()
	p.awaitVerdict(replica, "zone", true)
	p.child("zone")
	p.awaitVerdict(replica, "zone", false)
}

func TestRollCallIsQuickerThanThePool(t *testing.T) {
	t.Parallel()
	r := newRoster(card{URL: "http://replica"})
	r.NotifyJoin(&memberlist.Node{Name: "start", Meta: card{ID: "n1"}.encode()})
	// A child that has never answered may be behind a firewall that lets only TCP through.
	for i, step := range strings.Split("miss miss miss answer miss miss answer miss miss MISS MISS answer", " ") {
		r.mark("start", step == "answer")
		if suspected := len(r.suspected()) > 0; suspected != (step == "MISS") || r.news["n1"] != suspected {
			t.Fatalf("after step %d, suspected is %v and the news is %v", i, suspected, r.news)
		}
	}
}

// Members with different tokens cannot hear each other, which also makes a partition.
func TestPartitionHeals(t *testing.T) {
	t.Parallel()
	p := newPool(t, "a", 2)
	all := []*daemon{p.replica(0), p.child("n0"), p.replica(1), p.child("n1")}
	for _, cut := range []int{1, 2, 3} {
		p.awaitWhole(all...)
		for _, d := range all[cut:] {
			d.use("other")
		}
		p.awaitWhole(all[:cut]...)
		p.awaitWhole(all[cut:]...)
		p.awaitVerdict(all[0], "n1", true)
		for _, d := range all {
			// As after a partition so long that nobody is called back.
			d.roster.mu.Lock()
			for _, l := range d.roster.lost {
				l.at = l.at.Add(-callFor)
			}
			d.roster.mu.Unlock()
			d.use("secret")
		}
		p.awaitVerdict(all[0], "n1", false)
	}
}

func TestMembersHearEachOtherAtEveryStepOfARotation(t *testing.T) {
	t.Parallel()
	p := newPool(t, "a", 1)
	replica, child := p.replica(0), p.child("n1")
	p.awaitWhole(replica, child)
	for _, tokens := range [][]string{{"secret", "new"}, {"new", "secret"}, {"new"}} {
		for _, d := range []*daemon{child, replica} {
			d.use(tokens...)
			eventually(t, "the keys are in force", func() bool {
				d.keys.mu.Lock()
				defer d.keys.mu.Unlock()
				return slices.Equal(d.keys.tokens, tokens)
			})
			if err := child.join([]string{replica.address}); err != nil {
				t.Fatalf("with %v: %v", tokens, err)
			}
		}
	}
	if p.child("late").join([]string{replica.address}) == nil {
		t.Error("the old token still opens the pool")
	}
}

func TestPoolsThatShareATokenStayApart(t *testing.T) {
	t.Parallel()
	a, b := newPool(t, "a", 1), newPool(t, "b", 1)
	replica, stranger := a.replica(0), b.child("n1")
	a.awaitWhole(replica, a.child("n1"))
	b.awaitWhole(b.replica(0), stranger)
	if stranger.join([]string{replica.address}) == nil {
		t.Error("a member of another pool could join")
	}
}

func TestAddressThatOthersCannotReachIsRefused(t *testing.T) {
	t.Parallel()
	if _, err := Start(Config{Address: "0.0.0.0:0", Advertise: "0.0.0.0"}); err == nil || !strings.Contains(err.Error(), "http.advertise") {
		t.Errorf("Start returned %v", err)
	}
}

func cpuSeconds(b *testing.B) float64 {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}

// BenchmarkThousandMembers reports what ten idle pools of a hundred cost, and how long a replica
// takes to suspect a dead child. Run it with -benchtime 1x.
func BenchmarkThousandMembers(b *testing.B) {
	for b.Loop() {
		began := time.Now()
		var pools [][]*daemon
		for i := range 10 {
			p := newPool(b, fmt.Sprint(i), 1)
			p.beat = defaultBeat
			members := []*daemon{p.replica(0)}
			for n := range 100 {
				members = append(members, p.child(fmt.Sprint(n)))
			}
			pools = append(pools, members)
		}
		for _, members := range pools {
			eventually(b, "the replica sees all", func() bool { return members[0].list.NumMembers() == len(members) })
		}
		b.ReportMetric(time.Since(began).Seconds(), "join-s")

		time.Sleep(10 * time.Second) // The news of the joins dies down.
		cpu := cpuSeconds(b)
		time.Sleep(20 * time.Second)
		b.ReportMetric((cpuSeconds(b)-cpu)/20, "idle-cores")

		took, killed := make([]float64, len(pools)), time.Now()
		for _, members := range pools {
			members[1].stop()
		}
		eventually(b, "each dead child is suspected", func() bool {
			for i, members := range pools {
				if took[i] == 0 && slices.Equal(members[0].roster.suspected(), []string{"0"}) {
					took[i] = time.Since(killed).Seconds()
				}
			}
			return !slices.Contains(took, 0)
		})
		slices.Sort(took)
		b.ReportMetric(took[len(took)/2], "suspect-median-s")
		b.ReportMetric(took[len(took)-1], "suspect-max-s")
	}
}

// suspected returns the sorted ids of the children that were once seen and have no live member now.
func (r *roster) suspected() (ids []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for c := range r.lost {
		if c.ID != "" {
			ids = append(ids, c.ID)
		}
	}
	slices.Sort(ids)
	return ids
}
