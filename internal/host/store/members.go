package store

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/raft"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// caughtUp is how many entries a new member may lack when it is given its vote.
const caughtUp = 256

// address is a member's address in Raft. It holds the id because Raft tells candidates apart, and
// pools connections, by address, while a URL may pass from one replica to another.
func address(id raft.ServerID, url string) raft.ServerAddress {
	return raft.ServerAddress(string(id) + "@" + url)
}

func checkURL(text string) error {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || u.RawQuery != "" {
		return &task.FieldError{Field: "url", Message: "must be a replica's http.advertise, such as https://host:7700"}
	}
	return nil
}

func (r *Raft) members() []raft.Server { return r.raft.GetConfiguration().Configuration().Servers }

func (r *Raft) member(id raft.ServerID) (raft.Server, bool) {
	for _, m := range r.members() {
		if m.ID == id {
			return m, true
		}
	}
	return raft.Server{}, false
}

func (r *Raft) voters() (ids []raft.ServerID) {
	for _, m := range r.members() {
		if m.Suffrage == raft.Voter {
			ids = append(ids, m.ID)
		}
	}
	return ids
}

// urlOf returns where a member was last known to be.
func (r *Raft) urlOf(m raft.Server) string {
	if m.ID == r.id {
		return r.config.URL
	}
	if url, ok := r.moved.Load(m.ID); ok {
		return url.(string)
	}
	_, url, _ := strings.Cut(string(m.Address), "@")
	return url
}

// LeaderURL returns the leader's URL, which may be this replica's, or "" if none is known.
func (r *Raft) LeaderURL() string {
	at, _ := r.raft.LeaderWithID()
	_, url, _ := strings.Cut(string(at), "@")
	return url
}

// Group returns the id that the replicas share, or "" until this one has joined them.
func (r *Raft) Group() string { return r.stable.Value(keyGroup) }

// Replicas lists the members as this replica knows them, in the order of their URLs.
func (r *Raft) Replicas() []tier.Replica {
	_, leader := r.raft.LeaderWithID()
	replicas := []tier.Replica{}
	for _, m := range r.members() {
		replicas = append(replicas, tier.Replica{ID: string(m.ID), URL: r.urlOf(m), Leader: m.ID == leader, Voter: m.Suffrage == raft.Voter})
	}
	slices.SortFunc(replicas, func(a, b tier.Replica) int { return strings.Compare(a.URL, b.URL) })
	return replicas
}

// URLs lists this replica's URL, then those of the other members.
func (r *Raft) URLs() []string {
	urls := []string{r.config.URL}
	for _, m := range r.Replicas() {
		if !slices.Contains(urls, m.URL) {
			urls = append(urls, m.URL)
		}
	}
	return urls
}

// welcome is the leader's answer to a greeting: it admits an empty replica, records a member's new
// URL, and gives a vote to one that has caught up. A replica that was removed stays out.
func (r *Raft) welcome(g greeting) error {
	r.changing.Lock()
	defer r.changing.Unlock()
	m, member := r.member(g.ID)
	at := address(g.ID, g.URL)
	switch {
	case !member && g.Last == 0:
		return r.admit(g)
	case !member:
		return nil
	case m.Suffrage != raft.Voter && g.Last > 0 && g.Last+caughtUp >= r.last() && r.follows(g.ID):
		r.logger.Info("a replica has caught up, and now votes", "id", g.ID, "url", g.URL)
		return r.await(func() raft.Future { return r.raft.AddVoter(g.ID, at, 0, 0) })
	case m.Address != at:
		r.logger.Info("a replica has moved", "id", g.ID, "url", g.URL)
		// For a member this changes only the address.
		return r.await(func() raft.Future { return r.raft.AddNonvoter(g.ID, at, 0, 0) })
	}
	return nil
}

func (r *Raft) follows(id raft.ServerID) bool {
	return r.transport.followedSince(id, r.raft.CurrentTerm(), time.Now().Add(-patience))
}

// admit adds a replica, with no vote yet, in place of any member that had its URL.
func (r *Raft) admit(g greeting) error {
	// A replica whose http.advertise is wrong must not displace the one that is really there.
	switch there, err := r.greet(g.URL); {
	case err != nil:
		return fmt.Errorf("%w: the leader cannot reach the new replica: %w", task.ErrConflict, err)
	case there.ID != g.ID:
		return fmt.Errorf("%w: another replica answers at %s: check http.advertise", task.ErrConflict, g.URL)
	}
	if common := r.commonFormat(); r.formatOf(g.ID) < common {
		return fmt.Errorf("%w: the replica at %s runs a release that cannot read this group's records, of format %d; upgrade it", task.ErrConflict, g.URL, common)
	}
	for _, m := range r.members() {
		if r.urlOf(m) == g.URL {
			if err := r.remove(m.ID); err != nil {
				return err
			}
		}
	}
	r.logger.Info("admitting a replica", "id", g.ID, "url", g.URL)
	return r.await(func() raft.Future { return r.raft.AddNonvoter(g.ID, address(g.ID, g.URL), 0, 0) })
}

// AddReplica makes a member of the running replica at url, which must be empty or a former member.
// It gets its vote once it has caught up. Errors wrap ErrNotLeader or task.ErrConflict, or are a
// *task.FieldError.
func (r *Raft) AddReplica(ctx context.Context, url string) (tier.Replica, error) {
	url = canonical(url)
	if err := checkURL(url); err != nil {
		return tier.Replica{}, err
	}
	if !r.Leading() {
		return tier.Replica{}, ErrNotLeader
	}
	g, err := r.greet(url)
	if err != nil {
		return tier.Replica{}, fmt.Errorf("%w: start the new replica first, with this group's name, token and `replicas`: %w", task.ErrConflict, err)
	}
	if g.Last > 0 && g.Group != r.Group() {
		return tier.Replica{}, fmt.Errorf("%w: %s holds the records of another group: empty its data.dir, and start it with `replicas` naming this group's members", task.ErrConflict, url)
	}
	r.changing.Lock()
	defer r.changing.Unlock()
	if _, member := r.member(g.ID); !member {
		if err = ctx.Err(); err == nil {
			err = r.admit(g)
		}
	}
	m, _ := r.member(g.ID)
	return tier.Replica{ID: string(g.ID), URL: g.URL, Leader: g.ID == r.id, Voter: m.ID != "" && m.Suffrage == raft.Voter}, err
}

// RemoveReplica removes a member, which may be this one, unless the rest would have no quorum.
// Errors wrap ErrNotLeader, task.ErrNotFound or task.ErrConflict.
func (r *Raft) RemoveReplica(ctx context.Context, id string) error {
	r.changing.Lock()
	defer r.changing.Unlock()
	if !r.Leading() {
		return ErrNotLeader
	}
	if _, member := r.member(raft.ServerID(id)); !member {
		return fmt.Errorf("%w: no replica has the id %q", task.ErrNotFound, id)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return r.remove(raft.ServerID(id))
}

func (r *Raft) remove(id raft.ServerID) error {
	rest := slices.DeleteFunc(r.voters(), func(v raft.ServerID) bool { return v == id })
	if len(rest) == 0 {
		return fmt.Errorf("%w: replica %s is the last with a vote: add another first", task.ErrConflict, id)
	}
	for term, began := r.raft.CurrentTerm(), time.Now(); !r.quorumSince(rest, term, began); {
		if time.Since(began) > patience || !pause(r.ctx, patience/40) {
			return fmt.Errorf("%w: without replica %s too few would answer for a quorum: first remove or mend those that are down", task.ErrConflict, id)
		}
	}
	r.logger.Info("removing a replica", "id", id)
	defer r.moved.Delete(id)
	return r.await(func() raft.Future { return r.raft.RemoveServer(id, 0, 0) })
}
