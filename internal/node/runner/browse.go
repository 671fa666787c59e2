package runner

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/tasktier/tasktier/internal/archive"
	"github.com/tasktier/tasktier/task"
)

// maxListed bounds a Listing.
const maxListed = 1000

// taskDir is an attempt's directory, opened for a caller.
type taskDir struct {
	// root is nil if the attempt has none, which is what one that left it empty has.
	root *os.Root
	path string
	self fs.FileInfo
	// uid is node.user's, or negative.
	uid int64
}

func (r *Runner) openTaskDir(attempt, name string) (d *taskDir, clean string, err error) {
	if err := task.CheckName("attempt", attempt); err != nil {
		return nil, "", err
	}
	if clean = path.Clean(name); !filepath.IsLocal(clean) || strings.ContainsRune(clean, 0) {
		return nil, "", &task.FieldError{Field: "path", Message: fmt.Sprintf("%.200q must be relative to the task's directory, and stay inside it", name)}
	}
	d = &taskDir{path: r.layout.Task(attempt), uid: r.account.uid}
	if d.self, err = os.Lstat(d.path); err == nil {
		d.root, err = os.OpenRoot(d.path)
	}
	if errors.Is(err, fs.ErrNotExist) && clean == "." {
		return d, clean, nil
	}
	if err == nil {
		if opened, _ := d.root.Stat("."); opened == nil || !os.SameFile(opened, d.self) {
			d.root.Close()
			err = fs.ErrNotExist
		}
	}
	return d, clean, pathProblem(clean, err)
}

// shows reports whether a caller may have what has just been seen. A peon hands an empty directory on
// to its next task, and a daemon that is root can read more than the task could have.
func (d *taskDir) shows(info fs.FileInfo) bool {
	now, err := os.Lstat(d.path)
	if err != nil || !os.SameFile(now, d.self) {
		return false
	}
	return d.uid < 0 || int64(info.Sys().(*syscall.Stat_t).Uid) == d.uid || info.Mode()&0o004 != 0
}

func pathProblem(name string, err error) error {
	failure, ofPath := errors.AsType[*fs.PathError](err)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%w: there is no %.200q in the task's directory", task.ErrNotFound, name)
	case ofPath:
		return &task.FieldError{Field: "path", Message: fmt.Sprintf("%.200q: %v", name, failure.Err)}
	}
	return err
}

// Pack implements runner.Inside. It leaves out devices, pipes, sockets, and links that lead out.
func (r *Runner) Pack(attempt, name string, w io.Writer) error {
	d, name, err := r.openTaskDir(attempt, name)
	if err != nil {
		return err
	}
	packer := archive.NewPacker(w)
	if d.root == nil {
		return packer.Close()
	}
	defer d.root.Close()
	info, err := d.root.Lstat(name)
	if err == nil && name != "." && !d.shows(info) {
		err = fs.ErrNotExist
	}
	if err != nil {
		return pathProblem(name, err)
	}
	packer.Times = true
	packer.Choose = func(_ string, info fs.FileInfo) archive.Choice {
		if !d.shows(info) {
			return archive.Leave
		}
		return archive.Take
	}
	packer.Unfit = func(unfit, why string) error {
		if unfit == name {
			return &task.FieldError{Field: "path", Message: fmt.Sprintf("%.200q cannot be copied: %s", name, why)}
		}
		return nil
	}
	if err := packer.Add(d.root, name, path.Base(name)); err != nil {
		return pathProblem(name, err)
	}
	return packer.Close()
}

// List implements runner.Inside.
func (r *Runner) List(attempt, name string) (listing task.Listing, err error) {
	d, name, err := r.openTaskDir(attempt, name)
	if err != nil || d.root == nil {
		return listing, err
	}
	defer d.root.Close()
	folder, err := d.root.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return listing, pathProblem(name, err)
	}
	defer folder.Close()
	names, err := folder.Readdirnames(maxListed + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return listing, pathProblem(name, err)
	}
	listing.More = len(names) > maxListed
	slices.Sort(names)
	kinds := map[fs.FileMode]string{0: "file", fs.ModeDir: "directory", fs.ModeSymlink: "link"}
	for _, base := range names[:min(len(names), maxListed)] {
		if info, err := d.root.Lstat(path.Join(name, base)); err == nil && d.shows(info) {
			listing.Entries = append(listing.Entries, task.Entry{
				Name: base, Kind: cmp.Or(kinds[info.Mode().Type()], "other"), Bytes: info.Size(), ModifiedAt: info.ModTime().UTC(),
			})
		}
	}
	return listing, nil
}
