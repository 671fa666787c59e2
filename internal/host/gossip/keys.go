package gossip

import (
	"bytes"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"slices"
	"sync"

	"github.com/hashicorp/memberlist"
)

// keys keeps a keyring in step with the tokens. The pool's name goes into each key: a tree's pools
// share their tokens, and would merge when a member of one got the port of a dead member of another.
type keys struct {
	ring *memberlist.Keyring

	mu     sync.Mutex
	pool   string
	tokens []string
}

// newKeys starts with a key that nobody else has.
func newKeys() (*keys, error) {
	key := make([]byte, 32)
	rand.Read(key)
	ring, err := memberlist.NewKeyring(nil, key)
	return &keys{ring: ring}, err
}

// use installs the keys of a pool; "" stands for the pool that was last named.
func (k *keys) use(pool string, tokens []string) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if pool == "" {
		pool = k.pool
	}
	if pool == "" || len(tokens) == 0 || pool == k.pool && slices.Equal(tokens, k.tokens) {
		return nil
	}
	var wanted [][]byte
	for _, token := range tokens {
		key, err := hkdf.Key(sha256.New, []byte(token), nil, "tasktier gossip 1 "+pool, 32)
		if err == nil {
			err = k.ring.AddKey(key)
		}
		if err != nil {
			return err
		}
		wanted = append(wanted, key)
	}
	if err := k.ring.UseKey(wanted[0]); err != nil {
		return err
	}
	k.pool, k.tokens = pool, slices.Clone(tokens)
	return k.dropAllBut(wanted)
}

// dropAllBut works from the end, where RemoveKey need not shift the list that a reader is trying.
func (k *keys) dropAllBut(wanted [][]byte) error {
	for _, key := range slices.Backward(slices.Clone(k.ring.GetKeys())) {
		if !slices.ContainsFunc(wanted, func(w []byte) bool { return bytes.Equal(w, key) }) {
			if err := k.ring.RemoveKey(key); err != nil {
				return err
			}
		}
	}
	return nil
}
