package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// laps is how many times the history is filled: enough for every log to be compacted several times.
const laps = 30

// soak runs jobs, since an id that a user gave is kept for ten minutes whatever history.max says.
// Its tasks print, so that each leaves a file to be removed.
func (b *bench) soak(ctx context.Context) error {
	limit := b.size(3000, 30)
	var memory, disk, files samples
	err := b.withTree(ctx, layout{everywhere: []string{fmt.Sprint("history.max=", limit)}}, func(ctx context.Context, t *tree) error {
		for range laps {
			if _, err := t.runArray(ctx, limit, []string{"/bin/echo", "output"}); err != nil {
				return err
			}
			resident, open, memoryErr := t.holdings()
			used, diskErr := diskUse(t.dir)
			if err := errors.Join(memoryErr, diskErr); err != nil {
				return err
			}
			memory.add(resident / mib)
			disk.add(used / mib)
			files.add(float64(open))
		}
		return nil
	})
	if err != nil {
		return err
	}
	prefix := fmt.Sprintf("Soak, %d laps of `history.max=%d`: ", laps, limit)
	for i, s := range []samples{memory, disk, files} {
		var readings []string
		for _, x := range s {
			readings = append(readings, number(x))
		}
		// Peaks are compared, since a log grows and is compacted by turns.
		b.add(prefix+[]string{"memory in MiB", "disk in MiB", "open files"}[i]+", last three laps against the four before",
			slices.Max(s[laps-3:])/slices.Max(s[laps-7:laps-3]), "×", atMost(1.1), "%s", strings.Join(readings, ", "))
		prefix = "… "
	}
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

func diskUse(dir string) (bytes float64, err error) {
	err = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		var stat syscall.Stat_t
		if err == nil {
			err = syscall.Lstat(path, &stat)
		}
		if bytes += float64(stat.Blocks) * 512; errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	return bytes, err
}
