package store

import (
	"errors"
	"sync"
	"time"

	"github.com/tasktier/tasktier/tier"
)

var (
	// ErrClosed is returned by a store that has been closed.
	ErrClosed = errors.New("the store is closed")
	// ErrNotLeader says that another replica must be asked.
	ErrNotLeader = errors.New("this replica does not lead")
)

// tenure is the Tenure of both stores.
type tenure struct {
	disk *disk
	term uint64
	// write stores an entry and returns its index; prove shows that the term has not ended.
	write  func(entry []byte) (uint64, error)
	prove  func() error
	format func() int

	committing sync.Mutex
	last       uint64 // the newest entry that this tenure knows to be committed

	once  sync.Once
	ended chan struct{}
}

func (t *tenure) Records() ([]tier.Record, error) { return t.disk.records(t.last) }

func (t *tenure) Format() int { return t.format() }

func (t *tenure) Ended() <-chan struct{} { return t.ended }

func (t *tenure) Commit(records []tier.Record) error {
	t.committing.Lock()
	defer t.committing.Unlock()
	err := t.commit(records)
	if err != nil {
		t.end()
	}
	return err
}

func (t *tenure) commit(records []tier.Record) error {
	select {
	case <-t.ended:
		return ErrNotLeader
	default:
	}
	if len(records) == 0 {
		return t.prove()
	}
	began := time.Now()
	entry, err := encodeEntry(t.term, records)
	if err != nil {
		return err
	}
	index, err := t.write(entry)
	if err != nil {
		return err
	}
	t.last = index
	t.disk.committed(began)
	return nil
}

func (t *tenure) end() { t.once.Do(func() { close(t.ended) }) }

// retire ends a tenure, if there is one, and waits for its commit.
func (t *tenure) retire() {
	if t != nil {
		t.committing.Lock()
		defer t.committing.Unlock()
		t.end()
	}
}
