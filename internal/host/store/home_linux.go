package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/tasktier/tasktier/internal/host/store/wal"
)

// home says where a leaf's directory was last used.
type home struct {
	Version int    `json:"version"`
	Host    string `json:"host"`
	Machine string `json:"machine_id"`
	Path    string `json:"path"`
	// Inode and Born are the directory's own, which no copy of its files has.
	Inode uint64 `json:"inode"`
	Born  int64  `json:"born_ns"`
}

func homeAt(path string) (home, error) {
	var stat unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_INO|unix.STATX_BTIME, &stat)
	host, _ := os.Hostname()
	machine, _ := os.ReadFile("/etc/machine-id") // A container may have none.
	return home{
		Version: 1, Host: host, Machine: string(bytes.TrimSpace(machine)), Path: path,
		Inode: stat.Ino, Born: stat.Btime.Sec*1e9 + int64(stat.Btime.Nsec),
	}, err
}

func (h home) sameDirectory(other home) bool {
	return h.Machine == other.Machine && h.Inode == other.Inode && h.Born == other.Born
}

// movedTo reports whether the directory has left its place for another on the same host.
func (h home) movedTo(now home) bool {
	there, err := homeAt(h.Path)
	return h.Machine == now.Machine && h.Host == now.Host && (errors.Is(err, fs.ErrNotExist) || (err == nil && !h.sameDirectory(there)))
}

// RefuseCopy fails if the directory is a copy of another leaf's. A leaf on a copy would pass for the
// original: it would end that one's tasks, or report them lost while they run.
func (d *Dir) RefuseCopy() error {
	now, err := homeAt(d.path)
	if err != nil {
		return nil //nolint:nilerr // A kernel without statx leaves it to the runner and the parent.
	}
	var last home
	path := filepath.Join(d.path, "home.json")
	switch text, err := os.ReadFile(path); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return fmt.Errorf("cannot use data.dir: %w", err)
	case json.Unmarshal(text, &last) != nil || last.Version != 1:
		return fmt.Errorf("%s cannot be read; delete it, unless the directory is a copy of another daemon's", path)
	case last == now:
		return nil
	case !last.sameDirectory(now) && !last.movedTo(now):
		return fmt.Errorf("data.dir %s is a copy of %s on %s, and would pass for the daemon that uses that; empty it, to join as a new member. "+
			"If it was moved, and the original will never run again, delete %s", d.path, last.Path, last.Host, path)
	}
	text, _ := json.Marshal(now) // It is only strings and numbers.
	// A full disk must not keep a node from adopting its tasks, and the next start tries again.
	_ = wal.WriteFile(path, append(text, '\n'))
	return nil
}
