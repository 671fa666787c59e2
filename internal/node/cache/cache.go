// Package cache owns what a tier master keeps on disk for later tasks: files, images and set-ups. An entry
// is a directory that is filled once, however many ask for it, and never moves. Past the limit, the least
// recently used entries that nobody has pinned go first.
//
// Nothing is synced. An entry is whole if its mark was written during this boot, so a reboot empties the cache.
package cache

import (
	"container/list"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/tasktier/tasktier/internal/node/peon/proc"
	"github.com/tasktier/tasktier/internal/node/sweep"
)

const (
	format     = 1
	markSuffix = ".json"
	// touchEvery is how often a use is noted on disk, for the order after a restart.
	touchEvery = time.Minute
)

// mark is the file beside an entry's directory that says it is whole.
type mark struct {
	Format int    `json:"format"`
	Boot   string `json:"boot"`
	Key    string `json:"key"`
	Bytes  int64  `json:"bytes"`
}

// Cache is safe for any goroutine.
type Cache struct {
	dir, boot string
	removing  sync.WaitGroup

	mu           sync.Mutex
	limit, bytes int64
	entries      map[string]*Entry
	filling      map[string]*filling
	// idle has the entries that nobody has pinned, the least recently used first.
	idle list.List
}

// Entry is a directory that stays while it is pinned. Release it once for each Get or Pin that returned it.
type Entry struct {
	Key, Dir string

	cache   *Cache
	bytes   int64
	pins    int
	place   *list.Element
	touched time.Time
}

type filling struct {
	done    chan struct{}
	waiters int
	// With neither, the one who was filling gave up.
	entry *Entry
	err   error
}

// Open finds what is whole in dir, and removes the rest. It evicts nothing yet, so that the caller can
// first Pin what tasks from before a restart still use.
func Open(dir string, limit int64) (*Cache, error) {
	c := &Cache{dir: dir, boot: proc.BootID(), limit: limit, entries: map[string]*Entry{}, filling: map[string]*filling{}}
	found, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var whole []*Entry
	for _, file := range found {
		path := filepath.Join(dir, file.Name())
		if own, isMark := strings.CutSuffix(path, markSuffix); isMark {
			if _, err := os.Stat(own); err != nil {
				_ = os.Remove(path)
			}
		} else if e := c.load(path); e != nil && c.entries[e.Key] == nil {
			c.entries[e.Key], whole = e, append(whole, e)
		} else {
			c.remove(path)
		}
	}
	slices.SortFunc(whole, func(a, b *Entry) int { return a.touched.Compare(b.touched) })
	for _, e := range whole {
		c.bytes, e.place = c.bytes+e.bytes, c.idle.PushBack(e)
	}
	return c, nil
}

func (c *Cache) load(dir string) *Entry {
	var m mark
	text, _ := os.ReadFile(dir + markSuffix) // With no text it does not decode.
	info, err := os.Stat(dir + markSuffix)
	if err != nil || json.Unmarshal(text, &m) != nil || m.Format != format || m.Boot != c.boot {
		return nil
	}
	return &Entry{Key: m.Key, Dir: dir, cache: c, bytes: m.Bytes, touched: info.ModTime()}
}

// Get returns the entry of a key, pinned. If there is none, one caller runs its fill on an empty directory
// while the others wait, and all get its error. If that caller's ctx ends, another takes over.
func (c *Cache) Get(ctx context.Context, key string, fill func(ctx context.Context, dir string) error) (*Entry, error) {
	for ctx.Err() == nil {
		c.mu.Lock()
		if e := c.pin(key); e != nil {
			c.mu.Unlock()
			return e, nil
		}
		f := c.filling[key]
		if f == nil {
			f = &filling{done: make(chan struct{}), waiters: 1}
			c.filling[key] = f
			c.mu.Unlock()
			c.fill(ctx, key, f, fill)
		} else {
			f.waiters++
			c.mu.Unlock()
		}
		if e, err := c.await(ctx, f); e != nil || err != nil {
			return e, err
		}
	}
	return nil, ctx.Err()
}

func (c *Cache) await(ctx context.Context, f *filling) (*Entry, error) {
	select {
	case <-f.done:
	case <-ctx.Done():
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	f.waiters--
	return f.entry, f.err
}

func (c *Cache) fill(ctx context.Context, key string, f *filling, fill func(context.Context, string) error) {
	e := &Entry{Key: key, cache: c, touched: time.Now()}
	err := c.makeDir(e)
	if err == nil {
		err = fill(ctx, e.Dir)
	}
	if err == nil {
		e.bytes = measure(e.Dir)
		text, _ := json.Marshal(mark{format, c.boot, key, e.bytes}) // It is only strings and numbers.
		err = os.WriteFile(e.Dir+markSuffix, text, 0o600)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.filling, key)
	defer close(f.done)
	if err == nil {
		// Each waiter has its pin already, or the first to finish could evict what the rest waited for.
		e.pins, f.entry, c.entries[key], c.bytes = f.waiters, e, e, c.bytes+e.bytes
		c.evict(c.limit)
		return
	}
	if e.Dir != "" {
		c.remove(e.Dir)
	}
	if errors.Is(err, syscall.ENOSPC) {
		c.evict(0)
	}
	if ctx.Err() == nil {
		f.err = err
	}
}

// makeDir lets a task's user pass through to a name that it is told, but list nothing.
func (c *Cache) makeDir(e *Entry) (err error) {
	if err := os.MkdirAll(c.dir, 0o711); err != nil {
		return err
	}
	if e.Dir, err = os.MkdirTemp(c.dir, ""); err != nil {
		return err
	}
	return errors.Join(os.Chmod(c.dir, 0o711), os.Chmod(e.Dir, 0o711))
}

// Pin returns the entry of a key, pinned, or nil if it is not whole.
func (c *Cache) Pin(key string) *Entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pin(key)
}

func (c *Cache) pin(key string) *Entry {
	e := c.entries[key]
	if e == nil {
		return nil
	}
	if e.pins++; e.place != nil {
		c.idle.Remove(e.place)
		e.place = nil
	}
	if now := time.Now(); now.Sub(e.touched) > touchEvery {
		e.touched = now
		_ = os.Chtimes(e.Dir+markSuffix, now, now)
	}
	return e
}

// Release takes away one pin.
func (e *Entry) Release() {
	c := e.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	switch e.pins--; {
	case e.pins > 0:
	case c.entries[e.Key] != e:
		c.remove(e.Dir)
	default:
		e.place = c.idle.PushBack(e)
		c.evict(c.limit)
	}
}

// Discard has the next Get fill the key afresh, as for an entry that is damaged. It must still be released.
func (e *Entry) Discard() {
	c := e.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries[e.Key] == e {
		c.forget(e)
		_ = os.Remove(e.Dir + markSuffix)
	}
}

func (c *Cache) forget(e *Entry) {
	delete(c.entries, e.Key)
	c.bytes -= e.bytes
}

func (c *Cache) evict(limit int64) {
	for c.bytes > limit && c.idle.Len() > 0 {
		e := c.idle.Remove(c.idle.Front()).(*Entry)
		c.forget(e)
		c.remove(e.Dir)
	}
}

// remove does not wait, since a directory may be of any size.
func (c *Cache) remove(dir string) {
	_ = os.Remove(dir + markSuffix)
	c.removing.Go(func() { _ = sweep.Tree(context.Background(), dir) }) // The next Open tries again.
}

// SetLimit changes the limit, in bytes.
func (c *Cache) SetLimit(limit int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.limit = limit
	c.evict(limit)
}

// Bytes is the size of the entries. Pins can keep it above the limit.
func (c *Cache) Bytes() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.bytes
}

// Close waits for what is being removed. Every Get must have returned.
func (c *Cache) Close() error {
	c.removing.Wait()
	return nil
}

// leastBytes is what even an empty file or a folder is taken to cost.
const leastBytes = 4096

func measure(dir string) (bytes int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil {
				bytes += max(info.Size(), leastBytes)
			}
		}
		return nil
	})
	return bytes
}
