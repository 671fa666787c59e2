package link

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tasktier/tasktier/tier"
)

const (
	// Rounds of dialling start this far apart, and slow down once the first seconds have passed.
	quickRedial = 100 * time.Millisecond
	slowRedial  = 2 * time.Second
	// headStart is how long one replica has to answer before the next is tried beside it.
	headStart   = 150 * time.Millisecond
	dialTimeout = 10 * time.Second
	// searchFor is how long a stalled link looks for another leader, which may be yet to win.
	searchFor = 2 * time.Second
	// complainAfter keeps starts in any order, and changes of leader, out of the log.
	complainAfter = 5 * time.Second
)

// Target is a tier master to keep a link to.
type Target struct {
	// Tier is a coordinator's name for it. It is empty for a tier master's parent.
	Tier string
	// URLs returns its replicas, and Token what to send them. Both are asked anew for each try.
	URLs  func() []string
	Token func() string
}

type dialer struct {
	hub    *Hub
	target Target
	poked  chan struct{}
	// parent is the id of the last peer that was reached.
	parent atomic.Pointer[string]

	mu sync.Mutex
	// learnt has the replicas that the target itself has named, the leader first.
	learnt []string
}

// Dial keeps a link open, whenever this replica leads, until ctx ends.
func (h *Hub) Dial(ctx context.Context, target Target) {
	d := &dialer{hub: h, target: target, poked: make(chan struct{}, 1)}
	h.mu.Lock()
	h.dialers[d] = true
	h.mu.Unlock()
	defer func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.dialers, d)
	}()
	d.run(ctx)
}

// poke has the dialer look for the leader now, even if it has a link.
func (d *dialer) poke() {
	select {
	case d.poked <- struct{}{}:
	default:
	}
}

func (d *dialer) learn(urls ...string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.learnt = distinct(urls, d.learnt)
	d.learnt = d.learnt[:min(len(d.learnt), 9)]
}

func (d *dialer) urls() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	// What the operator wrote goes first: it may be a proxy, or the only address that works from here.
	configured := d.target.URLs()
	if len(d.learnt) > 0 && slices.Contains(configured, d.learnt[0]) {
		return distinct(d.learnt[:1], configured, d.learnt)
	}
	return distinct(configured, d.learnt)
}

func distinct(lists ...[]string) (urls []string) {
	for _, url := range slices.Concat(lists...) {
		if url != "" && !slices.Contains(urls, url) {
			urls = append(urls, url)
		}
	}
	return urls
}

func (d *dialer) run(ctx context.Context) {
	var current *opened
	var searchUntil time.Time
	failingSince, complained := time.Now(), false
	for ctx.Err() == nil {
		next, err := d.round(ctx, current)
		if err == nil {
			if current != nil {
				current.close()
			}
			if current = next; complained {
				d.hub.config.Log.Info("link open", "peer", next.peer.Name, "url", next.url)
			}
			failingSince, complained = time.Now(), false
		}
		var ended <-chan struct{}
		var again <-chan time.Time
		switch failing := time.Since(failingSince); {
		case current != nil:
			ended = current.ctx.Done()
			if err != nil && time.Now().Before(searchUntil) {
				again = time.After(2 * quickRedial)
			}
		case errors.Is(err, errNotLeading):
			failingSince = time.Time{}
		default:
			if failingSince.IsZero() {
				failingSince, failing = time.Now(), 0
			}
			if (failing > complainAfter || lasting(err)) && !complained && ctx.Err() == nil {
				complained = true
				d.hub.config.Log.Warn("cannot open a link; still trying", "to", cmp.Or(d.target.Tier, "the parent"), "error", err)
			}
			pause := min(max(quickRedial, failing/20), slowRedial)
			again = time.After(pause/2 + rand.N(pause))
		}
		select {
		case <-ended:
			// A peer that takes links and drops them is not dialled in a spin.
			time.Sleep(quickRedial - min(time.Since(failingSince), quickRedial))
			current, failingSince = nil, time.Now()
		case <-again:
		case <-d.poked:
			searchUntil = time.Now().Add(searchFor)
		case <-ctx.Done():
		}
	}
}

// refusal is a reply that opens no link.
type refusal struct {
	status int
	text   string
}

func (r *refusal) Error() string { return r.text }

// lasting reports whether an error will not pass by itself, as a wrong token or certificate will not.
func lasting(err error) bool {
	r, refused := errors.AsType[*refusal](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return untrusted || (refused && r.status < http.StatusInternalServerError)
}

// opened is a connection that a dialer made.
type opened struct {
	*conn
	stream io.ReadWriteCloser
}

// round tries each replica, and starts serving the first that leads. With a current link, it only
// looks for another leader: the one that it has may be merely slow.
func (d *dialer) round(ctx context.Context, current *opened) (*opened, error) {
	self, tenure, err := d.hub.self()
	if err != nil {
		return nil, err
	}
	urls := d.urls()
	if current != nil {
		urls = slices.DeleteFunc(urls, func(url string) bool { return url == current.url || slices.Index(current.peer.URLs, url) == 0 })
	}
	o, err := d.race(ctx, tenure, self, urls)
	if err != nil {
		return nil, err
	}
	if err := d.hub.admit(tenure, o.conn); err != nil {
		d.hub.dismiss(o.conn)
		return nil, errors.Join(err, o.stream.Close())
	}
	d.parent.Store(&o.peer.ID)
	d.learn(append([]string{o.url}, o.peer.URLs...)...)
	go d.offerFiles(o.conn, self)
	go func() {
		defer context.AfterFunc(ctx, o.close)()
		d.hub.serve(o.conn, o.stream, o.stream)
	}()
	return o, nil
}

// race dials the URLs in turn, without waiting long for one that hangs. While one does, those that
// said no are asked again.
func (d *dialer) race(ctx, tenure context.Context, self tier.Peer, urls []string) (*opened, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	type outcome struct {
		*opened
		err error
	}
	outcomes, failed := make(chan outcome), make(chan string, len(urls))
	try := func(url string) {
		o, err := d.open(ctx, tenure, self, url)
		select {
		case outcomes <- outcome{o, err}:
			if err != nil {
				failed <- url
			}
		case <-ctx.Done():
			if err == nil {
				o.close()
				_ = o.stream.Close()
			}
		}
	}
	failure, trying, tried := errors.New("it has no other replica"), 0, 0
	for next := time.NewTimer(0); tried < len(urls) || trying > 0; {
		select {
		case <-next.C:
			if tried < len(urls) {
				go try(urls[tried])
				tried, trying = tried+1, trying+1
			} else {
				// Some hang. Those that said no may have elected a leader since.
				for range len(failed) {
					go try(<-failed)
					trying++
				}
			}
			next.Reset(headStart)
		case o := <-outcomes:
			if o.err == nil {
				return o.opened, nil
			}
			if failure, trying = o.err, trying-1; tried < len(urls) {
				next.Reset(0)
			}
		case <-ctx.Done():
			return nil, errors.Join(failure, ctx.Err())
		}
	}
	return nil, failure
}

func greeting(ctx context.Context, method, url, token string, self tier.Peer) (*http.Request, error) {
	r, err := http.NewRequestWithContext(ctx, method, strings.TrimRight(url, "/")+Path, nil)
	if err == nil {
		r.Header.Set("Authorization", "Bearer "+token)
		r.Header.Set(protocolHeader, strconv.Itoa(tier.Protocol))
		r.Header.Set(encodingHeader, packedName)
		r.Header.Set(peerHeader, encodePeer(self))
	}
	return r, err
}

func (d *dialer) open(ctx, tenure context.Context, self tier.Peer, url string) (*opened, error) {
	r, err := greeting(ctx, http.MethodGet, url, d.target.Token(), self)
	if err != nil {
		return nil, err
	}
	r.Header.Set("Connection", "Upgrade")
	r.Header.Set("Upgrade", upgrade)
	reply, err := d.hub.config.Client.Do(r)
	if err != nil {
		return nil, err
	}
	stream, upgraded := reply.Body.(io.ReadWriteCloser)
	if reply.StatusCode != http.StatusSwitchingProtocols || !upgraded {
		defer reply.Body.Close()
		var p problem
		_ = json.NewDecoder(io.LimitReader(reply.Body, 1<<16)).Decode(&p) // The status alone will do.
		d.learn(reply.Header.Get(leaderHeader))
		return nil, &refusal{reply.StatusCode, fmt.Sprintf("%s: %s: %s", url, reply.Status, p.Detail)}
	}
	peer, err := decodePeer(reply.Header)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", url, err), stream.Close())
	}
	peer.Tier = d.target.Tier
	if peer.Above = d.target.Tier == ""; peer.Above {
		peer.Caller = tier.Caller{Name: "admin", Admin: true}
	}
	c := newConn(tenure, peer, reply.Header, d)
	c.url = url
	return &opened{conn: c, stream: stream}, nil
}
