package gossip

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"
)

// Path is where a replica's Handler must be mounted, for GET.
const Path = "/v1/gossip"

const fetchTimeout = 2 * time.Second

// Seed is a way into a pool.
type Seed struct {
	Pool    string `json:"pool"`
	Address string `json:"address"`
}

// Handler gives a replica's Seed. The caller must admit only admins, and must not forward these
// requests to the leader.
func (m *Member) Handler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		pool := m.pool()
		// The asker is about to call, so the keys must be ready.
		if pool == "" || m.keys.use(pool, m.config.Tokens()) != nil {
			http.Error(w, "this replica has not joined its group yet", http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(Seed{pool, m.address}) // A member that misses it asks again.
	})
}

// Fetch asks the replicas at urls for their Seeds, and returns those that it gets, in that order.
func Fetch(ctx context.Context, client *http.Client, token string, urls []string) []Seed {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	seeds := make([]Seed, len(urls))
	var wg sync.WaitGroup
	for i, url := range urls {
		wg.Go(func() { seeds[i] = fetch(ctx, client, token, url) })
	}
	wg.Wait()
	return slices.DeleteFunc(seeds, func(s Seed) bool {
		_, err := netip.ParseAddrPort(s.Address)
		return s.Pool == "" || err != nil
	})
}

// fetch does not say why it fails: the link to the same URL does.
func fetch(ctx context.Context, client *http.Client, token, url string) (seed Seed) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimRight(url, "/")+Path, nil)
	if err != nil {
		return Seed{}
	}
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := client.Do(req)
	if err != nil {
		return Seed{}
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK || json.NewDecoder(io.LimitReader(resp.Body, 4096)).Decode(&seed) != nil {
		return Seed{}
	}
	return seed
}

// pool returns a replica's name for its pool. A child takes the name from its seeds.
func (m *Member) pool() string {
	if m.config.Pool == nil {
		return ""
	}
	return m.config.Pool()
}

// keepJoined does what memberlist does not: it joins again. A child that sees no replica looks for
// them all, and a replica for its fellows; so the parts of a split pool meet through the replicas.
// Calling back lost members only makes that quicker.
func (m *Member) keepJoined(ctx context.Context, beat time.Duration) {
	for failures, announce := 0, false; ; {
		if err := m.keys.use(m.pool(), m.config.Tokens()); err != nil {
			m.config.Log.Error("cannot change the gossip keys", "error", err)
		}
		var seeds []string
		if m.config.URL != "" || announce || len(m.Replicas()) == 0 {
			seeds = m.seeds(ctx)
		}
		if err := m.join(seeds); err == nil {
			failures, announce = 0, announce && len(seeds) == 0
		} else if failures++; failures == 3 && ctx.Err() == nil {
			m.config.Log.Warn("cannot gossip with the replicas, so a dead child is noticed late: open these ports for UDP and TCP, and check that the tokens match",
				"addresses", seeds, "error", err)
		}
		_ = m.join(m.roster.callBack()) // Most are truly gone.
		select {
		case <-ctx.Done():
			return
		case <-m.renamed:
			announce = true
		case <-time.After(2*beat + rand.N(2*beat)):
		}
	}
}

// seeds returns the addresses of the replicas that this member does not see.
func (m *Member) seeds(ctx context.Context) (addresses []string) {
	seeds, pool := m.config.Seeds(ctx), m.pool()
	child := m.config.URL == ""
	if child && len(seeds) > 0 {
		pool = seeds[0].Pool
		if err := m.keys.use(pool, m.config.Tokens()); err != nil {
			return nil
		}
	}
	for _, seed := range seeds {
		if seed.Pool == pool && (child || !m.roster.has(seed.Address)) && !slices.Contains(addresses, seed.Address) {
			addresses = append(addresses, seed.Address)
		}
	}
	return addresses
}

// join exchanges all that it knows with each address.
func (m *Member) join(addresses []string) error {
	errs := make([]error, len(addresses))
	var wg sync.WaitGroup
	for i, address := range addresses {
		wg.Go(func() { _, errs[i] = m.list.Join([]string{address}) })
	}
	wg.Wait()
	return errors.Join(errs...)
}

// pause waits, and reports whether ctx is still live.
func pause(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
