// Package gossip owns a branch's memberlist pool: its replicas and its children. It tells a child
// where the replicas are, and a replica which children seem dead. Both are only hints.
package gossip

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
)

// defaultBeat is how long a ping may take.
const defaultBeat = time.Second

// Config describes one member. A branch that has a parent runs two: a replica and a child.
type Config struct {
	// Address is the host and port to listen on, for UDP and TCP; port 0 picks a free one.
	Address string
	// Advertise is the host that others reach, if Address names every interface.
	Advertise string
	// Tokens returns the secrets, the one to send with first. It is asked every few seconds.
	Tokens func() []string
	// Seeds returns the replicas that can be found: see Fetch.
	Seeds func(context.Context) []Seed
	// Log may be nil.
	Log *slog.Logger

	// The rest is for a replica; a child leaves it zero.

	// URL is the replica's own.
	URL string
	// Pool returns a name that the replicas share with no other branch, or "" while there is none.
	Pool func() string
	// Suspect is told when the last live member with a child's id is gone, and when there is one
	// again, or for the first time. One goroutine calls it.
	Suspect func(id string, suspected bool)
}

// Member is one daemon's place in a pool.
type Member struct {
	config  Config
	list    *memberlist.Memberlist
	address string
	roster  *roster
	keys    *keys
	// renamed has a child take its new id straight to the replicas, which gossip might miss.
	renamed chan struct{}

	cancel  context.CancelFunc
	workers sync.WaitGroup
}

// Start listens, and then joins and rejoins the pool until Close.
func Start(config Config) (*Member, error) { return start(config, defaultBeat) }

// start takes the beat, in which every other wait is measured.
func start(config Config, beat time.Duration) (*Member, error) {
	if config.Log == nil {
		config.Log = slog.New(slog.DiscardHandler)
	}
	if len(card{URL: config.URL}.encode()) > memberlist.MetaMaxSize {
		return nil, errors.New("http.advertise is too long to gossip")
	}
	transport, err := listen(config.Address, config.Advertise)
	if err != nil {
		return nil, fmt.Errorf("cannot gossip on %s: %w", config.Address, err)
	}
	if transport.advertised.Addr().IsLoopback() && transport.tcp.Addr().(*net.TCPAddr).IP.IsUnspecified() {
		config.Log.Warn("this host resolves its own name to loopback, where others cannot gossip with it: mend /etc/hosts, or put its real address in the gossip settings",
			"name", config.Advertise, "address", transport.advertised)
	}
	m := &Member{config: config, address: transport.advertised.String(), roster: newRoster(card{URL: config.URL}), renamed: make(chan struct{}, 1)}
	if m.keys, err = newKeys(); err == nil {
		m.list, err = memberlist.Create(m.settings(transport, beat))
	}
	if err != nil {
		return nil, errors.Join(err, transport.Shutdown())
	}
	var ctx context.Context
	ctx, m.cancel = context.WithCancel(context.Background())
	m.workers.Go(func() { m.keepJoined(ctx, beat) })
	if config.Suspect != nil {
		m.workers.Go(func() { m.roster.report(ctx, config.Suspect) })
		m.workers.Go(func() { m.callRoll(ctx, beat) })
	}
	return m, nil
}

func (m *Member) settings(transport *transport, beat time.Duration) *memberlist.Config {
	c := memberlist.DefaultLANConfig()
	// memberlist ignores, for a minute, a name that returns on another port.
	c.Name = rand.Text()[:12]
	c.Transport = transport
	c.Keyring = m.keys.ring
	c.Delegate, c.Events = m.roster, m.roster
	c.Logger = log.New(debugWriter{m.config.Log}, "", 0)
	// The pool's own pace is slow. At the usual one a large pool is never idle, and on a starved
	// machine late answers breed suspicions and those more load. Speed comes from the roll call.
	c.ProbeInterval, c.ProbeTimeout = 5*beat, beat
	c.GossipInterval = beat
	c.PushPullInterval, c.GossipToTheDeadTime = 60*beat, 60*beat
	c.TCPTimeout = 5 * time.Second
	c.SuspicionMult, c.RetransmitMult = 3, 2
	// The packets are small, and the compressor costs more than all the rest.
	c.EnableCompression = false
	return c
}

// debugWriter takes memberlist's log, in which a member that is down is an error every second.
type debugWriter struct{ log *slog.Logger }

func (w debugWriter) Write(line []byte) (int, error) {
	w.log.Debug(strings.TrimSpace(string(line)))
	return len(line), nil
}

// SetID gives a child the id by which its parent knows it.
func (m *Member) SetID(id string) {
	if m.roster.setID(id) {
		// The news is queued at once; the only error says that it has not all been sent yet.
		_ = m.list.UpdateNode(time.Nanosecond)
		signal(m.renamed)
	}
}

// Replicas returns the sorted URLs of the pool's live replicas.
func (m *Member) Replicas() []string { return m.roster.replicas() }

// Close stops the member without a goodbye: to the pool, a restart and a crash are the same.
func (m *Member) Close() error {
	m.cancel()
	err := m.list.Shutdown()
	m.workers.Wait()
	return err
}
