package store

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tasktier/tasktier/tier"
)

// lone is either store, as one daemon with no fellows.
type lone interface {
	Store
	Stats() Stats
	Fault() error
}

func openLone(path string, kind tier.Kind) (s lone, closeAll func(), err error) {
	dir := must(OpenDir(path, kind))
	if kind == tier.Node {
		s, err = OpenLocal(dir, nil)
	} else {
		// Each start is on a new address.
		s, err = OpenRaft(RaftConfig{Dir: dir, URL: fmt.Sprintf("http://127.0.0.1:%d", 1+rand.N(60000))})
	}
	if err != nil {
		return nil, nil, errors.Join(err, dir.Close())
	}
	return s, func() { check(errors.Join(s.Close(), dir.Close())) }, nil
}

func mustOpen(path string, kind tier.Kind) (lone, func()) {
	s, closeAll, err := openLone(path, kind)
	check(err)
	return s, closeAll
}

func forBoth(t *testing.T, test func(t *testing.T, path string, kind tier.Kind)) {
	t.Parallel()
	for _, kind := range []tier.Kind{tier.Node, tier.Branch} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			test(t, t.TempDir(), kind)
		})
	}
}

func TestRecordsAgreeWithAMapThroughCompactionsAndRestarts(t *testing.T) {
	forBoth(t, func(t *testing.T, path string, kind tier.Kind) {
		random, want := rand.New(rand.NewPCG(1, 2)), map[string]string{}
		for range 2 {
			s, closeAll := mustOpen(path, kind)
			tenure := lead(t, s)
			expect(t, tenure, want)
			for i := range 150 {
				var records []tier.Record
				for range random.IntN(20) {
					r := tier.Record{Key: strconv.Itoa(random.IntN(300))}
					if delete(want, r.Key); random.IntN(3) > 0 {
						want[r.Key] = strings.Repeat(string(rune('a'+i%26)), []int{0, 1, 200, 70_000}[random.IntN(4)])
						r.Value = append([]byte{}, want[r.Key]...)
					}
					records = append(records, r)
				}
				check(tenure.Commit(records))
				if i%30 == 0 {
					expect(t, tenure, want)
				}
			}
			eventually(t, "the log is compacted", func() bool { return s.Stats().Compactions > 0 })
			expect(t, lead(t, s), want)
			closeAll()
		}
	})
}

func TestDiskIsBoundedByBytes(t *testing.T) {
	forBoth(t, func(t *testing.T, path string, kind tier.Kind) {
		s, closeAll := mustOpen(path, kind)
		defer closeAll()
		tenure := lead(t, s)
		for range 48 {
			check(tenure.Commit(put("a", strings.Repeat("x", 1<<20))))
		}
		eventually(t, "48 MiB of commits take under 24", func() bool {
			var size int64
			err := filepath.Walk(path, func(_ string, info fs.FileInfo, err error) error {
				if err == nil {
					size += info.Size()
				}
				return err
			})
			return err == nil && size < 24<<20
		})
	})
}

func TestLeadEndsTheEarlierTenure(t *testing.T) {
	forBoth(t, func(t *testing.T, path string, kind tier.Kind) {
		s, closeAll := mustOpen(path, kind)
		first, second := lead(t, s), lead(t, s)
		<-first.Ended()
		if first.Commit(put("a", "1")) == nil || first.Commit(nil) == nil {
			t.Error("a Tenure that had ended could commit")
		}
		expect(t, second, nil)
		closeAll()
		<-second.Ended()
		if _, err := s.Lead(t.Context()); !errors.Is(err, ErrClosed) {
			t.Errorf("Lead of a closed store returned %v", err)
		}
	})
}

func TestDamagedSnapshotIsNamed(t *testing.T) {
	forBoth(t, func(t *testing.T, path string, kind tier.Kind) {
		s, closeAll := mustOpen(path, kind)
		check(lead(t, s).Commit(put("a", strings.Repeat("x", minLogBytes))))
		eventually(t, "the log is compacted", func() bool { return s.Stats().Compactions > 0 })
		closeAll()
		check(os.Truncate(must(filepath.Glob(path + "/store/snapshots/*/state.bin"))[0], 1000))
		_, _, err := openLone(path, kind)
		refused(t, err, "restore a backup")
	})
}

// child reruns the current test in a process of its own, which finds its directory in STORE_CHILD.
func child(t *testing.T, path string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.timeout=2m", "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
	// A child that is killed cannot remove its own temporary directory.
	cmd.Env = append(os.Environ(), "STORE_CHILD="+path, "TMPDIR="+t.TempDir())
	return cmd
}

func TestKilledProcessKeepsEveryAcknowledgedCommitWhole(t *testing.T) {
	forBoth(t, func(t *testing.T, path string, kind tier.Kind) {
		if path := os.Getenv("STORE_CHILD"); path != "" {
			s, _ := mustOpen(path, kind)
			tenure := lead(t, s)
			for n := 1; n < 1000; n++ {
				number := strconv.Itoa(n)
				check(tenure.Commit([]tier.Record{{Key: "a", Value: []byte(number)}, {Key: "m", Value: make([]byte, 500_000)}, {Key: "z", Value: []byte(number)}}))
				fmt.Println(n)
			}
			return
		}
		// The later ones fall near a compaction.
		for _, acknowledged := range []int{1, 5, 17, 18} {
			cmd := child(t, path)
			lines := bufio.NewScanner(must(cmd.StdoutPipe()))
			check(cmd.Start())
			for n := 1; n <= acknowledged; n++ {
				if !lines.Scan() || lines.Text() != strconv.Itoa(n) {
					t.Fatalf("the child said %q", lines.Text())
				}
			}
			check(cmd.Process.Kill())
			refused(t, cmd.Wait(), "killed")
			s, closeAll := mustOpen(path, kind)
			records := must(lead(t, s).Records())
			if a, z := string(records[0].Value), string(records[2].Value); a != z || must(strconv.Atoi(a)) < acknowledged {
				t.Errorf("after commit %d was acknowledged, a=%s and z=%s", acknowledged, a, z)
			}
			closeAll()
		}
	})
}

// A limit on the size of files fails writes as a full disk does, and needs no privilege.
func TestFullDiskLosesNothingAndRecovers(t *testing.T) {
	forBoth(t, func(t *testing.T, path string, kind tier.Kind) {
		if os.Getenv("STORE_CHILD") == "" {
			if out, err := child(t, path).CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, out)
			}
			return
		}
		var roomy syscall.Rlimit
		check(syscall.Getrlimit(syscall.RLIMIT_FSIZE, &roomy))
		check(syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 400_000, Max: roomy.Max}))
		s, closeAll := mustOpen(path, kind)
		tenure, want, value := lead(t, s), map[string]string{}, strings.Repeat("x", 10_000)
		for n := 0; tenure.Commit(put(strconv.Itoa(n), value)) == nil; n++ {
			want[strconv.Itoa(n)] = value
		}
		<-tenure.Ended()
		ctx, cancel := context.WithTimeout(t.Context(), 1200*time.Millisecond)
		defer cancel()
		if _, err := s.Lead(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Lead on a full disk returned %v", err)
		}
		refused(t, s.Fault(), "until there is room")

		check(syscall.Setrlimit(syscall.RLIMIT_FSIZE, &roomy))
		tenure = lead(t, s)
		expect(t, tenure, want)
		want["after"] = "1"
		check(errors.Join(tenure.Commit(put("after", "1")), s.Fault()))
		closeAll()
		s, closeAll = mustOpen(path, kind)
		defer closeAll()
		expect(t, lead(t, s), want)
	})
}

func FuzzReadImage(f *testing.F) {
	var image strings.Builder
	check(writeImage(&image, func(visit visitor) error { return visit([]byte("a"), []byte("1")) }))
	f.Add([]byte(image.String()))
	f.Add([]byte{1, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1, 'a'})
	f.Fuzz(func(t *testing.T, b []byte) {
		size := 0
		count := func(key, value []byte) error { size += len(key) + len(value); return nil }
		_, _ = readRecords(b, count), readImage(strings.NewReader(string(b)), count)
		if size > 2*len(b) {
			t.Errorf("read %d bytes of records from %d", size, len(b))
		}
	})
}
