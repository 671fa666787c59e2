package store

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/tier"
)

// The keys of a replica's own id and its group's, and the key under which Raft stores its term.
const (
	keyID    = "id"
	keyGroup = "group"
	keyTerm  = "CurrentTerm"
)

const (
	maxGreetingBytes = 64 << 10
	// A replica that is not a settled member greets the others, at first often.
	greetSoon   = 50 * time.Millisecond
	greetSeldom = time.Second
)

func newID() string { return strings.ToLower(rand.Text()[:16]) }

// greeting is what replicas tell each other outside Raft, in order to found a group, join it, or
// find it again. Both the request and the reply are one.
type greeting struct {
	ID    raft.ServerID `json:"id"`
	URL   string        `json:"url"`
	Name  string        `json:"name"`
	Kind  tier.Kind     `json:"kind"`
	Group string        `json:"group,omitempty"`
	// Last is the index of the replica's last entry: 0 if it is empty.
	Last uint64 `json:"last"`
	// Seeds is its setting `replicas`, and Leader the URL of its leader.
	Seeds  []string `json:"seeds"`
	Leader string   `json:"leader,omitempty"`
	// Format is the newest format of records that it reads. The first release gives none.
	Format int `json:"format,omitempty"`
}

func (r *Raft) greeting() greeting {
	return greeting{
		ID: r.id, URL: r.config.URL, Name: r.config.Name, Kind: r.config.Dir.kind, Group: r.Group(),
		Last: r.last(), Seeds: r.config.Replicas, Leader: r.LeaderURL(), Format: journal.NewestFormat,
	}
}

// meet checks that g is from a replica of the same daemon, and notes where a member is.
func (r *Raft) meet(g greeting) error {
	if g.ID == "" || strings.Contains(string(g.ID), "@") || checkURL(g.URL) != nil {
		return errors.New("a greeting needs an id and a URL")
	}
	r.formats.Store(g.ID, max(g.Format, journal.FirstFormat))
	if _, member := r.member(g.ID); member {
		if g.ID != r.id {
			r.moved.Store(g.ID, g.URL)
		}
		return nil
	}
	if g.Name != r.config.Name || g.Kind != r.config.Dir.kind {
		return fmt.Errorf("%s is the %s %q and %s is the %s %q: replicas must share their name",
			g.URL, g.Kind, g.Name, r.config.URL, r.config.Dir.kind, r.config.Name)
	}
	return nil
}

func (r *Raft) serveGreeting(w http.ResponseWriter, req *http.Request) {
	var g greeting
	err := json.NewDecoder(http.MaxBytesReader(w, req.Body, maxGreetingBytes)).Decode(&g)
	if err == nil {
		err = r.meet(g)
	}
	if err == nil && g.ID != r.id && r.Leading() {
		err = r.welcome(g)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusConflict)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(r.greeting()) // A replica that misses the reply greets again.
}

func (r *Raft) greet(url string) (greeting, error) {
	body, err := json.Marshal(r.greeting())
	if err != nil {
		return greeting{}, err
	}
	req, err := http.NewRequest(http.MethodPost, url+Path, bytes.NewReader(body))
	if err != nil {
		return greeting{}, err
	}
	conn, body, err := r.stream.request(req, http.StatusOK)
	if err != nil {
		return greeting{}, err
	}
	conn.Close()
	var g greeting
	if err := json.Unmarshal(body, &g); err != nil {
		return g, fmt.Errorf("%s is not a replica: %w", url, err)
	}
	return g, r.meet(g)
}

// keepMembership greets the others for as long as this replica is not a voter, at its own URL, with
// a leader. That founds the group, joins it, and heals it after a change of address.
func (r *Raft) keepMembership() {
	var leader string
	wait := greetSoon
	for {
		self, _ := r.member(r.id)
		current := self.Address == address(r.id, r.config.URL)
		switch {
		case current && self.Suffrage == raft.Voter && r.LeaderURL() != "":
			if wait = greetSeldom; r.Leading() && r.commonFormat() < journal.NewestFormat {
				r.greetAll("") // A member may have been upgraded, or have come back.
			}
		case r.Leading():
			if err := r.welcome(r.greeting()); err != nil {
				r.hush.warn("cannot record this replica's new address", "error", err)
			}
		default:
			leader = r.greetAll(leader)
		}
		if !pause(r.ctx, wait) {
			return
		}
		wait = min(wait+wait/4, greetSeldom)
	}
}

// greetAll greets the seeds, the members and the last known leader, and returns the leader's URL.
func (r *Raft) greetAll(leader string) string {
	urls := append([]string{leader}, r.config.Replicas...)
	for _, m := range r.members() {
		urls = append(urls, r.urlOf(m))
	}
	slices.Sort(urls)
	urls = slices.DeleteFunc(slices.Compact(urls), func(url string) bool { return url == "" || url == r.config.URL })

	replies, errs := make([]greeting, len(urls)), make([]error, len(urls))
	var wg sync.WaitGroup
	for i, url := range urls {
		wg.Go(func() { replies[i], errs[i] = r.greet(url) })
	}
	wg.Wait()
	leader = ""
	for i, g := range replies {
		if errs[i] == nil && g.Leader != "" {
			leader = g.Leader
		}
	}
	err := errors.Join(errs...)
	switch {
	case r.ctx.Err() != nil:
	case r.last() > 0:
		r.explain(replies, err)
	case err != nil:
		r.hush.warn("this replica is empty: it waits for a leader to admit it, or for all of `replicas` to answer", "error", err)
	default:
		if err := r.foundIfFirst(replies); err != nil {
			r.hush.warn("cannot found the group", "error", err)
		}
	}
	return leader
}

// explain tells the operator why a replica that holds records has no leader.
func (r *Raft) explain(replies []greeting, err error) {
	for _, g := range replies {
		if g.Leader != "" && g.Group != r.Group() {
			r.hush.warn("the other replicas belong to another group, as after a recovery: empty this replica's data.dir for it to join them", "url", g.URL)
		}
	}
	if err != nil && r.LeaderURL() == "" {
		r.hush.warn("there is no leader, and not every replica answers", "error", err)
	}
}

// foundIfFirst founds the group if every seed has answered that it is empty, and this replica is the
// first of them. A majority would not do: the one that is away may hold the records.
func (r *Raft) foundIfFirst(others []greeting) error {
	founders := []greeting{r.greeting()}
	for _, g := range others {
		if g.Last > 0 {
			return nil
		}
	}
	for _, g := range others {
		if !slices.Equal(g.Seeds, r.config.Replicas) {
			return fmt.Errorf("`replicas` and http.advertise come to %v at %s, but to %v here: make them the same", g.Seeds, g.URL, r.config.Replicas)
		}
		founders = append(founders, g)
	}
	if r.config.Replicas[0] != r.config.URL {
		return nil
	}
	return r.found(founders)
}

func (r *Raft) found(founders []greeting) error {
	var members raft.Configuration
	for _, g := range founders {
		members.Servers = append(members.Servers, raft.Server{ID: g.ID, Address: address(g.ID, g.URL)})
	}
	// Raft stores the term before the first entry, and refuses to found again if it finds one alone.
	if err := r.stable.Put(map[string]string{keyGroup: newID(), keyTerm: "0"}); err != nil {
		return err
	}
	return r.await(func() raft.Future { return r.raft.BootstrapCluster(members) })
}

// enter admits a connection from a member of group. An empty replica takes that group for its own.
func (r *Raft) enter(group string) error {
	switch {
	case group == r.Group():
		return nil
	case group == "" || r.last() > 0:
		return errors.New("this replica belongs to another group")
	}
	return r.stable.Put(map[string]string{keyGroup: group})
}
