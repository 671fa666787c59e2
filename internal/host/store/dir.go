package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/tasktier/tasktier/internal/host/store/wal"
	"github.com/tasktier/tasktier/tier"
)

// format is the version of a data directory, and of a backup. It rises with any change, to the files
// or to the records in them, that an older release would misread.
const format = 1

// lockPatience lets a daemon that was just killed finish dying.
const lockPatience = time.Second

// label says what a data directory or a backup holds.
type label struct {
	Format int       `json:"format"`
	Kind   tier.Kind `json:"kind"`
}

func (l label) check(what string, kind tier.Kind) error {
	switch {
	case l.Format > format:
		return fmt.Errorf("%s has format %d, and this release reads up to %d: run the release that wrote it, or a later one", what, l.Format, format)
	case l.Kind != kind:
		return fmt.Errorf("%s belongs to a daemon of kind %q, and this one is of kind %q: check tier.kind and the path", what, l.Kind, kind)
	}
	return nil
}

// Dir is a locked data directory:
//
//	format.json   its format and the kind of its daemon
//	home.json     where a leaf last used it
//	store/        the records, for the daemon alone
//	run/          a leaf's attempts
//
// On a leaf any user may pass through it and through run/, but list neither, so that a task reaches
// its own directory. Whoever puts a secret in it must give that mode 0600.
type Dir struct {
	path string
	kind tier.Kind
	lock *os.File
}

// OpenDir locks a data directory, making it if need be. One that it refuses is left untouched.
func OpenDir(path string, kind tier.Kind) (*Dir, error) {
	path, err := filepath.Abs(path)
	if err == nil {
		err = errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.MkdirAll(path, 0o700))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot make data.dir: %w", err)
	}
	d := &Dir{path: path, kind: kind}
	if d.lock, err = os.Open(path); err != nil {
		return nil, fmt.Errorf("cannot open data.dir: %w", err)
	}
	for _, step := range []func() error{d.acquire, d.claim, d.furnish} {
		if err := step(); err != nil {
			return nil, errors.Join(err, d.lock.Close())
		}
	}
	return d, nil
}

func (d *Dir) acquire() error {
	for deadline := time.Now().Add(lockPatience); ; time.Sleep(10 * time.Millisecond) {
		switch err := syscall.Flock(int(d.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); {
		case err == nil:
			return nil
		case !errors.Is(err, syscall.EWOULDBLOCK):
			return fmt.Errorf("cannot lock data.dir %s: %w", d.path, err)
		case time.Now().After(deadline):
			return fmt.Errorf("data.dir %s is in use: another daemon has locked it; stop that one, or give this one its own directory", d.path)
		}
	}
}

// claim checks the directory's label, or gives it one.
func (d *Dir) claim() error {
	path := filepath.Join(d.path, "format.json")
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Stat(d.store()); err == nil {
			return fmt.Errorf("data.dir %s has a store but no format.json: put that file back, or empty the directory", d.path)
		}
		if text, err = json.Marshal(label{format, d.kind}); err == nil {
			err = wal.WriteFile(path, append(text, '\n'))
		}
	}
	if err != nil {
		return fmt.Errorf("cannot use data.dir: %w", err)
	}
	var found label
	if err := json.Unmarshal(text, &found); err != nil || found.Format < 1 {
		return fmt.Errorf("%s does not name a format: put that file back, or empty the directory", path)
	}
	return found.check("data.dir "+d.path+", by its format.json,", d.kind)
}

func (d *Dir) furnish() error {
	err := os.MkdirAll(d.store(), 0o700)
	if err == nil && d.kind != tier.Coordinator && d.kind != tier.Branch {
		err = errors.Join(os.MkdirAll(d.Run(), 0o700), letThrough(d.path), letThrough(d.Run()))
	}
	if err == nil {
		err = d.lock.Sync()
	}
	if err != nil {
		return fmt.Errorf("cannot use data.dir: %w", err)
	}
	return nil
}

// letThrough lets every user pass through a directory. Only root runs tasks as another user, so a
// daemon that may not change the mode does not need to.
func letThrough(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if err := os.Chmod(path, info.Mode()|0o011); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return nil
}

// Path returns the directory's absolute path.
func (d *Dir) Path() string { return d.path }

// Run returns the directory in which a leaf's runner keeps its attempts.
func (d *Dir) Run() string { return filepath.Join(d.path, "run") }

func (d *Dir) store() string { return filepath.Join(d.path, "store") }

// Close unlocks the directory. Close its store first.
func (d *Dir) Close() error { return d.lock.Close() }
