package wal

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/hashicorp/raft"
)

func ok(t *testing.T, err error) {
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string) *Log {
	l, err := Open(dir, 0)
	ok(t, err)
	return l
}

func entry(index uint64, size int) *raft.Log {
	return &raft.Log{Index: index, Term: index / 2, Type: raft.LogType(index % 5), Data: bytes.Repeat([]byte{byte(index) | 1}, size)}
}

// holds checks that the log ends with exactly these entries.
func holds(t *testing.T, l *Log, want []*raft.Log) {
	var got raft.Log
	last := uint64(0)
	for _, e := range want {
		ok(t, l.GetLog(e.Index, &got))
		if got.Index != e.Index || got.Term != e.Term || got.Type != e.Type || !bytes.Equal(got.Data, e.Data) {
			t.Fatal("entry", e.Index, "has changed")
		}
		last = e.Index
	}
	if l.Last() != last || !errors.Is(l.GetLog(last+1, &got), raft.ErrLogNotFound) {
		t.Fatal("the log ends at", l.Last(), "and should at", last)
	}
}

func TestLogAgreesWithAList(t *testing.T) {
	t.Parallel()
	run := func(seed uint64) {
		dir := t.TempDir()
		l, next := open(t, dir), uint64(1)
		var want []*raft.Log
		random := rand.New(rand.NewPCG(seed, 0))
		for range 60 {
			step := random.IntN(1 << 20)
			switch pick := step / 10; {
			case step%10 < 6 || len(want) < 2:
				batch := []*raft.Log{entry(next, []int{0, 1, 100, 5000, 2 << 20}[pick%5]), entry(next+1, pick%50)}
				ok(t, l.StoreLogs(batch))
				want, next = append(want, batch...), next+2
			case step%10 == 6:
				ok(t, l.Close())
				l = open(t, dir)
			case step%10 == 7:
				at := 1 + pick%(len(want)-1)
				next, want = want[at].Index, want[:at]
				ok(t, l.DeleteRange(next, l.Last()))
			case step%10 == 8:
				at := pick % (len(want) - 1)
				ok(t, l.DeleteRange(0, want[at].Index))
				want = want[at+1:]
			default:
				want, next = []*raft.Log{entry(next+7, 9)}, next+8
				ok(t, l.StoreLogs(want))
			}
			holds(t, l, want)
		}
		ok(t, l.Close())
	}
	for seed := range uint64(4) {
		run(seed)
	}
}

// written returns a segment of entries 1, 2, then 3 and 4 in one batch, and where each frame ends.
func written(t *testing.T) (name string, content []byte, entries []*raft.Log, ends []int64) {
	l := open(t, t.TempDir())
	entries = []*raft.Log{entry(1, 5), entry(2, 5), entry(3, 5), entry(4, 5)}
	ok(t, errors.Join(l.StoreLog(entries[0]), l.StoreLog(entries[1]), l.StoreLogs(entries[2:]), l.Close()))
	s := l.tail()
	content, err := os.ReadFile(s.path)
	ok(t, err)
	return filepath.Base(s.path), content[:s.end()+100], entries, s.ends
}

func TestTornBatchIsDroppedWhereverItTears(t *testing.T) {
	t.Parallel()
	name, content, entries, ends := written(t)
	dir := t.TempDir()
	for at := ends[1]; at < ends[3]; at++ {
		zeroed := append(slices.Clone(content[:at]), make([]byte, 200)...)
		// The disk may also have kept the end of the batch and lost its start.
		holed := slices.Clone(content)
		holed[at] ^= 0xff
		for _, torn := range [][]byte{content[:at], zeroed, holed} {
			ok(t, errors.Join(os.WriteFile(filepath.Join(dir, name), torn, 0o600), os.WriteFile(filepath.Join(dir, reachName), encodeReach(2), 0o600)))
			want := slices.Clone(entries[:2])
			if at >= ends[2] {
				want = append(want, entries[2])
			}
			l := open(t, dir)
			holds(t, l, want)
			// An entry of the same size must not bring back the one behind it.
			want = append(want, entry(l.Last()+1, 5))
			ok(t, errors.Join(l.StoreLog(want[len(want)-1]), l.Close()))
			l = open(t, dir)
			holds(t, l, want)
			ok(t, l.Close())
		}
	}
}

func TestDamageToWhatWasDurableIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	name, content, _, ends := written(t)
	path := filepath.Join(t.TempDir(), name)
	for at := range ends[1] {
		damaged := slices.Clone(content)
		damaged[at] ^= 0x10
		ok(t, os.WriteFile(path, damaged, 0o600))
		if _, err := Open(filepath.Dir(path), 0); !errors.Is(err, ErrDamaged) {
			t.Fatalf("with byte %d changed, Open returned %v", at, err)
		}
		if after, _ := os.ReadFile(path); !bytes.Equal(after, damaged) {
			t.Fatal("the damaged file was changed")
		}
	}
}

func TestMissingSegmentIsRefused(t *testing.T) {
	t.Parallel()
	l := open(t, t.TempDir())
	for index := range uint64(3) {
		ok(t, l.StoreLog(entry(index+1, segmentBytes)))
	}
	ok(t, errors.Join(l.Close(), os.Remove(l.segments[1].path)))
	if _, err := Open(l.dir, 0); !errors.Is(err, ErrDamaged) {
		t.Fatalf("Open returned %v", err)
	}
}

func TestStableSurvivesATornWrite(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "stable")
	term := func() uint64 {
		s, err := OpenStable(path)
		ok(t, err)
		defer s.Close()
		n, err := s.GetUint64([]byte("term"))
		ok(t, errors.Join(err, s.SetUint64([]byte("term"), n+1)))
		return n
	}
	if got := []uint64{term(), term(), term()}; !slices.Equal(got, []uint64{0, 1, 2}) {
		t.Fatalf("read %v", got)
	}
	for slot := range 2 {
		content, err := os.ReadFile(path)
		ok(t, err)
		clear(content[slot*slotBytes+512:][:512])
		ok(t, os.WriteFile(path, content, 0o600))
		if got := term(); got != uint64(3+slot) {
			t.Fatalf("read %d after slot %d was torn", got, slot)
		}
	}
	ok(t, os.WriteFile(path, make([]byte, 2*slotBytes), 0o600))
	if _, err := OpenStable(path); !errors.Is(err, ErrDamaged) {
		t.Fatalf("OpenStable returned %v", err)
	}
}
