package store

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/tasktier/tasktier/tier"
)

func cpuTime() time.Duration {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// measure reports the median and the CPU time of a step, since the mean is mostly the disk's mood.
func measure(b *testing.B, step func(n int) error) {
	var took []time.Duration
	cpu := cpuTime()
	for b.Loop() {
		began := time.Now()
		check(step(len(took)))
		took = append(took, time.Since(began))
	}
	b.ReportMetric(float64((cpuTime()-cpu).Microseconds())/float64(b.N), "cpu-µs/op")
	slices.Sort(took)
	b.ReportMetric(float64(took[len(took)/2].Microseconds()), "median-µs")
	b.ReportMetric(float64(took[len(took)-1].Microseconds()), "max-µs")
}

func turn(n, records int) (turn []tier.Record) {
	for i := range records {
		turn = append(turn, tier.Record{Key: "task/" + strconv.Itoa(n*records+i), Value: make([]byte, 200)})
	}
	return turn
}

// BenchmarkCommit commits four records, beside a bare append of as many bytes, and beside the log
// alone of Raft's usual store.
func BenchmarkCommit(b *testing.B) {
	data := must(encodeEntry(1, turn(0, 4)))
	b.Run("append+fsync", func(b *testing.B) {
		file := must(os.Create(filepath.Join(b.TempDir(), "file")))
		defer file.Close()
		measure(b, func(int) error { must(file.Write(data)); return file.Sync() })
	})
	b.Run("bolt-log", func(b *testing.B) {
		log := must(raftboltdb.NewBoltStore(filepath.Join(b.TempDir(), "bolt")))
		defer log.Close()
		measure(b, func(n int) error { return log.StoreLog(&raft.Log{Index: uint64(n + 1), Data: data}) })
	})
	for name, kind := range map[string]tier.Kind{"leaf": tier.Node, "one-replica": tier.Branch} {
		b.Run(name, func(b *testing.B) {
			s, closeAll := mustOpen(b.TempDir(), kind)
			defer closeAll()
			tenure := lead(b, s)
			measure(b, func(n int) error { return tenure.Commit(turn(n, 4)) })
		})
	}
	for name, records := range map[string]int{"three-replicas": 4, "three-replicas-empty": 0} {
		b.Run(name, func(b *testing.B) {
			_, tenure := startGroup(b, 3).lead()
			measure(b, func(n int) error { return tenure.Commit(turn(n, records)) })
		})
	}
}

// BenchmarkThreeMillionRecords reports the heap that they take, the time to read them after a
// restart, and what commits take while they are compacted.
func BenchmarkThreeMillionRecords(b *testing.B) {
	path := b.TempDir()
	s, closeAll := mustOpen(path, tier.Branch)
	tenure := lead(b, s)
	for n := range 15 {
		check(tenure.Commit(turn(n, 200_000)))
	}
	eventually(b, "compaction ends", func() bool { return !s.(*Raft).overgrown() })
	closeAll()

	began := time.Now()
	s, closeAll = mustOpen(path, tier.Branch)
	defer closeAll()
	tenure = lead(b, s)
	if n := len(must(tenure.Records())); n != 3_000_000 {
		b.Fatalf("read %d records", n)
	}
	restart := time.Since(began)
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)

	compacted := make(chan error)
	go func() { compacted <- s.(*Raft).compact() }()
	measure(b, func(n int) error { return tenure.Commit(turn(n, 4)) })
	check(<-compacted)
	b.ReportMetric(restart.Seconds(), "restart-s")
	b.ReportMetric(float64(memory.HeapAlloc)/(1<<20), "heap-MiB")
}

// BenchmarkFailover is the time from a leader's death to the next commit.
func BenchmarkFailover(b *testing.B) {
	g := startGroup(b, 3)
	var dead *host
	var took []time.Duration
	for b.Loop() {
		dead, _ = g.lead()
		began := time.Now()
		dead.kill()
		g.commit(put("a", "1"))
		took = append(took, time.Since(began))
		dead.start()
		eventually(b, "it follows", func() bool { return dead.LeaderURL() != "" })
	}
	slices.Sort(took)
	b.ReportMetric(took[len(took)/2].Seconds(), "median-s")
	b.ReportMetric(took[len(took)-1].Seconds(), "max-s")
}
