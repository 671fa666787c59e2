package pmi

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/binary"
	"encoding/gob"
	"fmt"
	"io"
	"maps"
	"net"
	"sync"
	"time"
)

const (
	// joinPatience is how long a barrier waits for a neighbour that has never been reached.
	joinPatience  = 5 * time.Minute
	helloPatience = 10 * time.Second
	// maxKeys bounds the bytes of one barrier's keys.
	maxKeys = 256 << 20
)

// lossPause is how long a barrier waits before it blames a neighbour that has gone. If that one failed,
// the gang is ended meanwhile, and the right rank is named.
var lossPause = 10 * time.Second

type keys map[string]string

// message goes up with the new keys of a subtree, and then down with everyone's.
type message struct {
	Keys  keys
	Abort bool
}

// neighbour is the server above this one, or one below.
type neighbour struct {
	rank int
	// joined is closed once out is set. inbox is closed when the connection ends.
	joined chan struct{}
	once   sync.Once
	out    *gob.Encoder
	inbox  chan keys
}

// tree is one server's part of it.
type tree struct {
	config Config
	stop   context.CancelCauseFunc
	// parent is nil for rank 0.
	parent   *neighbour
	children []*neighbour

	mu    sync.Mutex
	conns []net.Conn
}

func newNeighbour(rank int) *neighbour {
	return &neighbour{rank: rank, joined: make(chan struct{}), inbox: make(chan keys, 1)}
}

// join starts to connect to the neighbours. It stops when ctx ends, and close must follow.
func join(ctx context.Context, stop context.CancelCauseFunc, c Config) (*tree, error) {
	t := &tree{config: c, stop: stop}
	for rank := c.Rank*fanOut + 1; rank < c.Size && len(t.children) < fanOut; rank++ {
		t.children = append(t.children, newNeighbour(rank))
	}
	if len(t.children) > 0 {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", c.Listen)
		if err != nil {
			return nil, fmt.Errorf("listen for other ranks: %w", err)
		}
		context.AfterFunc(ctx, func() { _ = listener.Close() })
		go t.accept(listener)
	}
	if c.Rank > 0 {
		t.parent = newNeighbour((c.Rank - 1) / fanOut)
		go t.dial(ctx)
	}
	return t, nil
}

// hello is what a server opens its connection with: the gang's secret, hashed to a fixed length, and its rank.
func hello(secret string, rank int) []byte {
	sum := sha256.Sum256([]byte("hello " + secret))
	return binary.BigEndian.AppendUint32(sum[:], uint32(rank))
}

func digest(secret string) uint64 {
	sum := sha256.Sum256([]byte("name " + secret))
	return binary.BigEndian.Uint64(sum[:])
}

// dial tries until the parent listens, which may start a little later.
func (t *tree) dial(ctx context.Context) {
	for pause := 2 * time.Millisecond; ctx.Err() == nil; pause = min(pause*5/4, time.Second) {
		if conn, err := (&net.Dialer{Timeout: helloPatience}).DialContext(ctx, "tcp", t.config.Parent); err == nil {
			_, _ = conn.Write(hello(t.config.Secret, t.config.Rank)) // If it fails, so does the first read.
			t.attend(t.parent, conn)
			return
		}
		time.Sleep(pause)
	}
}

func (t *tree) accept(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			said := hello("", 0)
			_ = conn.SetReadDeadline(time.Now().Add(helloPatience))
			if _, err := io.ReadFull(conn, said); err != nil {
				return
			}
			_ = conn.SetReadDeadline(time.Time{})
			for _, child := range t.children {
				if subtle.ConstantTimeCompare(said, hello(t.config.Secret, child.rank)) == 1 {
					t.attend(child, conn)
				}
			}
		}()
	}
}

// attend takes a neighbour's messages, if this is its first connection.
func (t *tree) attend(n *neighbour, conn net.Conn) {
	defer conn.Close()
	first := false
	if n.once.Do(func() { first, n.out = true, gob.NewEncoder(conn) }); !first {
		return
	}
	t.keep(conn)
	close(n.joined)
	defer close(n.inbox)
	for in := gob.NewDecoder(conn); ; {
		var m message
		if in.Decode(&m) != nil {
			return
		}
		if m.Abort {
			t.stop(Abort{})
			continue
		}
		n.inbox <- m.Keys
	}
}

func (t *tree) keep(conn net.Conn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.conns = append(t.conns, conn)
}

func (t *tree) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, conn := range t.conns {
		_ = conn.Close()
	}
}

// exchange is a barrier: it returns the new keys of every rank, once every rank has given its own.
func (t *tree) exchange(ctx context.Context, all keys) (keys, error) {
	size := 0
	for _, child := range t.children {
		more, err := t.receive(ctx, child)
		if err != nil {
			return nil, err
		}
		for key, value := range more {
			size += len(key) + len(value)
		}
		if maps.Copy(all, more); size > maxKeys {
			return nil, fmt.Errorf("the ranks have put more than %d MiB of keys", maxKeys>>20)
		}
	}
	if t.parent != nil {
		err := t.await(ctx, t.parent)
		if err != nil {
			return nil, err
		}
		t.parent.send(message{Keys: all})
		if all, err = t.receive(ctx, t.parent); err != nil {
			return nil, err
		}
	}
	var sends sync.WaitGroup
	for _, child := range t.children {
		sends.Go(func() { child.send(message{Keys: all}) })
	}
	sends.Wait()
	return all, nil
}

// send reports no error, since a neighbour that has gone is noticed by reading.
func (n *neighbour) send(m message) { _ = n.out.Encode(m) }

func (t *tree) await(ctx context.Context, n *neighbour) error {
	select {
	case <-n.joined:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(joinPatience):
		address := t.config.Listen
		if n == t.parent {
			address = t.config.Parent
		}
		return fmt.Errorf("no connection with rank %d at %s within %v; nodes must reach each other on node.ports", n.rank, address, joinPatience)
	}
}

func (t *tree) receive(ctx context.Context, n *neighbour) (keys, error) {
	if err := t.await(ctx, n); err != nil {
		return nil, err
	}
	select {
	case got, open := <-n.inbox:
		if open {
			return got, nil
		}
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	select {
	case <-time.After(lossPause):
		return nil, fmt.Errorf("rank %d has ended, and this rank waits for it at a barrier", n.rank)
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// abort passes on an MPI_Abort with the code 0.
func (t *tree) abort() {
	for _, n := range append(t.children[:len(t.children):len(t.children)], t.parent) {
		if n == nil {
			continue
		}
		select {
		case <-n.joined:
			n.send(message{Abort: true})
		default:
		}
	}
}
