package cache

import (
	"context"
	"errors"
	"os"
	"runtime"
	"sync"
	"testing"
)

// entryBytes is what an entry made by sized costs.
const entryBytes = 100_000

func sized(_ context.Context, dir string) error {
	return os.WriteFile(dir+"/f", make([]byte, entryBytes-measure(dir)), 0o600)
}

func open(t *testing.T, dir string, entries int64) *Cache {
	c, err := Open(dir, entries*entryBytes)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return c
}

func get(t *testing.T, c *Cache, key string) *Entry {
	e, err := c.Get(t.Context(), key, sized)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func wantKeys(t *testing.T, c *Cache, keys ...string) {
	t.Helper()
	c.Close()
	found, _ := os.ReadDir(c.dir)
	for _, key := range keys {
		if c.entries[key] == nil {
			t.Errorf("%s has gone", key)
		}
	}
	if len(c.entries) != len(keys) || len(found) != 2*len(keys) {
		t.Errorf("it has %d entries and %d files, for %q", len(c.entries), len(found), keys)
	}
}

func awaitWaiters(c *Cache, key string, n int) {
	for reached := false; !reached; runtime.Gosched() {
		c.mu.Lock()
		reached = c.filling[key] != nil && c.filling[key].waiters == n
		c.mu.Unlock()
	}
}

func TestTheLeastRecentlyUsedThatIsNotPinnedGoesFirst(t *testing.T) {
	c := open(t, t.TempDir(), 3)
	pinned := get(t, c, "pinned")
	for _, key := range []string{"a", "b", "a", "c"} {
		get(t, c, key).Release()
	}
	wantKeys(t, c, "pinned", "a", "c")
	c.SetLimit(1)
	wantKeys(t, c, "pinned")
	pinned.Release()
	wantKeys(t, c)
}

func TestOneFillServesAllWhoWaitEvenPastTheLimit(t *testing.T) {
	for _, failure := range []error{nil, errors.New("failed")} {
		c, fills := open(t, t.TempDir(), 0), 0
		var all sync.WaitGroup
		for range 8 {
			all.Go(func() {
				e, err := c.Get(t.Context(), "k", func(ctx context.Context, dir string) error {
					fills++
					awaitWaiters(c, "k", 8)
					return errors.Join(sized(ctx, dir), failure)
				})
				if err == nil {
					_, err = os.Stat(e.Dir + "/f")
					e.Release()
				}
				if !errors.Is(err, failure) {
					t.Errorf("got %v, want %v", err, failure)
				}
			})
		}
		if all.Wait(); fills != 1 {
			t.Errorf("it was filled %d times", fills)
		}
		wantKeys(t, c)
	}
}

func TestAWaiterTakesOverFromOneWhoGivesUp(t *testing.T) {
	c := open(t, t.TempDir(), 9)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		_, _ = c.Get(ctx, "k", func(ctx context.Context, dir string) error {
			_ = os.WriteFile(dir+"/half", nil, 0o600)
			awaitWaiters(c, "k", 2)
			cancel()
			return ctx.Err()
		})
	}()
	awaitWaiters(c, "k", 1)
	if found, _ := os.ReadDir(get(t, c, "k").Dir); len(found) != 1 || found[0].Name() != "f" {
		t.Errorf("the entry has %v", found)
	}
	wantKeys(t, c, "k")
}

func TestOnlyWhatIsWholeOutlivesARestart(t *testing.T) {
	dir := t.TempDir()
	before := open(t, dir, 9)
	whole, half, damaged := get(t, before, "whole"), get(t, before, "half"), get(t, before, "damaged")
	damaged.Discard()
	before.boot = "an earlier boot"
	get(t, before, "unsynced")
	if err := os.Remove(half.Dir + markSuffix); err != nil {
		t.Fatal(err)
	}
	after := open(t, dir, 0)
	if e := after.Pin("whole"); e == nil || e.Dir != whole.Dir || after.Bytes() != entryBytes {
		t.Errorf("found %+v, and %d bytes", e, after.Bytes())
	}
	wantKeys(t, after, "whole")
}
