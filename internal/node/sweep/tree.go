package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Tree removes path and all that is below it, read-only directories too, and follows no link. If ctx
// ends first it returns ctx's error, and a later call goes on from what is left.
//
// It is for what tasks have made, which may be of any depth. os.RemoveAll holds a descriptor for each
// level, so a deep tree defeats it and leaves the daemon with none. This holds two.
func Tree(ctx context.Context, path string) error {
	path = filepath.Clean(path)
	parent, err := os.Open(filepath.Dir(path))
	if err != nil {
		return unlessGone(err)
	}
	r := &removal{dir: parent}
	defer func() { _ = r.dir.Close() }()
	if err = r.push(); err == nil {
		r.unlink(filepath.Base(path))
		err = r.run(ctx)
	}
	if err = cmp.Or(err, r.problem); err != nil {
		return fmt.Errorf("removing %s: %w", path, err)
	}
	return nil
}

// removal is a walk that has only its current directory open, and returns from it by "..".
type removal struct {
	dir    *os.File
	levels []level
	// problem is the first entry that could not be removed. The rest are removed all the same.
	problem error
}

// level is one directory on the way down to the current one.
type level struct {
	info fs.FileInfo
	// left names the directories in it that have yet to go. The last is the one being emptied.
	left []string
}

func (r *removal) run(ctx context.Context) (err error) {
	for err == nil {
		switch left := r.here().left; {
		case len(left) > 0:
			err = r.descend(ctx, left[len(left)-1])
		case len(r.levels) > 1:
			err = r.ascend()
		default:
			return nil
		}
		err = cmp.Or(err, ctx.Err())
	}
	return err
}

func (r *removal) here() *level { return &r.levels[len(r.levels)-1] }

func (r *removal) fd() int { return int(r.dir.Fd()) }

func (r *removal) push() error {
	info, err := r.dir.Stat()
	r.levels = append(r.levels, level{info: info})
	return err
}

func (r *removal) enter(name string) error {
	fd, err := unix.Openat(r.fd(), name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err == nil {
		_ = r.dir.Close()
		r.dir = os.NewFile(uintptr(fd), name)
	}
	return err
}

// unlink removes an entry of the current directory, or else notes that it must be entered.
func (r *removal) unlink(name string) {
	if unlessGone(unix.Unlinkat(r.fd(), name, 0)) != nil {
		r.here().left = append(r.here().left, name)
	}
}

// descend enters a directory, and removes its files.
func (r *removal) descend(ctx context.Context, name string) error {
	err := r.enter(name)
	// Chmod follows links, but root is never refused, and any other daemon runs its tasks as itself.
	if errors.Is(err, unix.EACCES) && os.Geteuid() != 0 && unix.Fchmodat(r.fd(), name, 0o700, 0) == nil {
		err = r.enter(name)
	}
	if err != nil {
		r.finish(err)
		return nil
	}
	if err = r.push(); err == nil && r.here().info.Mode()&0o700 != 0o700 {
		_ = r.dir.Chmod(0o700)
	}
	for err == nil {
		var names []string
		names, err = r.dir.Readdirnames(1024)
		for _, name := range names {
			r.unlink(name)
		}
		err = cmp.Or(err, ctx.Err())
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// ascend leaves a directory that has been emptied, and removes it.
func (r *removal) ascend() error {
	r.levels = r.levels[:len(r.levels)-1]
	if err := r.enter(".."); err != nil {
		return err
	}
	if info, err := r.dir.Stat(); err != nil || !os.SameFile(info, r.here().info) {
		return cmp.Or(err, errors.New("a directory in it was moved meanwhile"))
	}
	r.finish(nil)
	return nil
}

// finish removes the last of the directories that are left here. Cause is why it was not emptied.
func (r *removal) finish(cause error) {
	here := r.here()
	name := here.left[len(here.left)-1]
	here.left = here.left[:len(here.left)-1]
	if err := unlessGone(unix.Unlinkat(r.fd(), name, unix.AT_REMOVEDIR)); err != nil && r.problem == nil {
		r.problem = fmt.Errorf("%s: %w", name, cmp.Or(cause, err))
	}
}

func unlessGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
