package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// laps is how many times the history is filled: enough for some tens of bytes left by each task to show.
const laps = 90

// soak runs jobs, since an id that a user gave is kept for ten minutes whatever history.max says.
// Its tasks print, so that each leaves a file to be removed.
func (b *bench) soak(ctx context.Context) error {
	limit := b.size(3000, 30)
	var memory, disk, logs, files samples
	err := b.withTree(ctx, layout{everywhere: []string{fmt.Sprint("history.max=", limit)}}, func(ctx context.Context, t *tree) error {
		for range laps {
			if _, err := t.runArray(ctx, limit, []string{"/bin/echo", "output"}); err != nil {
				return err
			}
			resident, open, memoryErr := t.holdings()
			largestLog, used, diskErr := diskUse(t.dir)
			if err := errors.Join(memoryErr, diskErr); err != nil {
				return err
			}
			memory.add(resident / mib)
			disk.add(used / mib)
			logs.add(largestLog / mib)
			files.add(float64(open))
		}
		return nil
	})
	if err != nil {
		return err
	}
	prefix := fmt.Sprintf("Soak, %d laps of `history.max=%d`: ", laps, limit)
	for i, s := range []samples{memory, disk, files} {
		// The first third is for the histories, the events and the heaps to fill.
		middle, last := s[laps/3:2*laps/3].median(), s[2*laps/3:].median()
		b.add(prefix+[]string{"memory in MiB", "disk in MiB, but for the logs", "open files"}[i]+", last third against the middle",
			last/middle, "×", atMost(1.1), "medians of %s and %s", number(last), number(middle))
		prefix = "… "
	}
	// A log grows and is compacted by turns, and goes by whole files, so only its bound says anything.
	b.add("… the largest log of any daemon", slices.Max(logs), " MiB", atMost(17), "%v", logs)
	return nil
}

// holdings returns the daemons' anonymous memory in bytes, and their open files.
func (t *tree) holdings() (memory float64, files int, err error) {
	for _, m := range t.members {
		resident, memoryErr := memoryOf(m.pid, "Anonymous")
		open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", m.pid))
		if err := errors.Join(memoryErr, err); err != nil {
			return 0, 0, err
		}
		memory, files = memory+resident, files+len(open)
	}
	return memory, files, nil
}

// diskUse returns the bytes of the largest of the stores' logs, and of all that is no log.
func diskUse(dir string) (largestLog, rest float64, err error) {
	logs := map[string]float64{}
	err = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		var stat syscall.Stat_t
		if err == nil {
			err = syscall.Lstat(path, &stat)
		}
		if bytes, store := float64(stat.Blocks)*512, filepath.Dir(path); filepath.Ext(path) == ".wal" {
			logs[store] += bytes
			largestLog = max(largestLog, logs[store])
		} else {
			rest += bytes
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	return largestLog, rest, err
}
