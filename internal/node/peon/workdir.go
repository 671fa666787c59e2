package peon

import (
	"strings"

	"golang.org/x/sys/unix"

	"github.com/tasktier/tasktier/internal/node/peon/protocol"
)

// workdir is the attempt's TASK_DIR. Making and removing a directory costs more than all else that a
// peon does for a task, so one that its task left untouched is renamed for the next.
type workdir struct {
	// path is empty if there is no directory, or if it is its attempt's to keep.
	path string
	fd   int
	// claimed is how the task found it.
	claimed unix.Stat_t
}

// claimWorkdir gives the attempt its directory: the one that the master has staged, or an empty one.
func (p *peon) claimWorkdir() error {
	w, path := &p.workdir, p.layout.Task(p.launch.Attempt)
	if p.launch.Staged == 0 {
		return w.claim(path, &p.setup)
	}
	w.discard()
	if err := unix.Rename(p.layout.Staged(p.launch.Attempt), path); err != nil {
		return failed("move the task's files to "+path, err)
	}
	return w.open(path, &p.setup)
}

func (w *workdir) claim(path string, setup *protocol.Setup) error {
	if w.path != "" && unix.Rename(w.path, path) == nil {
		w.path = path
		return unix.Fstat(w.fd, &w.claimed)
	}
	w.discard()
	if err := unix.Mkdir(path, 0o700); err != nil {
		return failed("make "+path, err)
	}
	return w.open(path, setup)
}

func (w *workdir) open(path string, setup *protocol.Setup) (err error) {
	if w.fd, err = unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0); err != nil {
		_ = unix.Rmdir(path)
		return failed("open "+path, err)
	}
	w.path = path
	if err := handOver(w.fd, setup); err != nil {
		return failed("give "+path+" to node.user", err)
	}
	return unix.Fstat(w.fd, &w.claimed)
}

// used reports whether the task has changed the directory. If so, the caller must let go of it.
func (w *workdir) used() bool {
	var stat unix.Stat_t
	if unix.Fstat(w.fd, &stat) != nil || stat.Ctim != w.claimed.Ctim || stat.Mode != w.claimed.Mode || stat.Uid != w.claimed.Uid {
		return true
	}
	// The time of change may be too coarse to show a brief task's work.
	if _, err := unix.Seek(w.fd, 0, unix.SEEK_SET); err != nil {
		return true
	}
	var entries [512]byte
	n, err := unix.Getdents(w.fd, entries[:])
	if err != nil {
		return true
	}
	_, count, _ := unix.ParseDirent(entries[:n], 1, nil)
	return count > 0
}

func (w *workdir) letGo() {
	_ = unix.Close(w.fd)
	w.path = ""
}

// discard removes a directory that was kept for the next task.
func (w *workdir) discard() {
	if w.path != "" {
		_ = unix.Rmdir(w.path)
		w.letGo()
	}
}

// readResult reads TASK_RESULT, or its spare file. The peon may be root and the task not, so
// it reads only a plain file that is the task's own: no link to a secret, and no FIFO to hang on.
func (p *peon) readResult(path string) {
	fd, err := unix.Openat(p.workdir.fd, path, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if is(err, unix.ENOENT) {
		return
	}
	var stat unix.Stat_t
	if err == nil {
		defer unix.Close(fd)
		err = unix.Fstat(fd, &stat)
	}
	n := 0
	foreign := stat.Mode&unix.S_IFMT != unix.S_IFREG || (p.setup.UID >= 0 && int64(stat.Uid) != p.setup.UID)
	if err == nil && !foreign {
		n, err = unix.Read(fd, scratch[:protocol.MaxResultBytes+1])
	}
	switch {
	case is(err, unix.ELOOP) || (err == nil && foreign):
		p.addNote("TASK_RESULT was ignored: it is not a plain file of the task's own")
	case err != nil:
		p.addNote("TASK_RESULT was ignored: " + err.Error())
	case n > protocol.MaxResultBytes:
		p.addNote("TASK_RESULT was ignored: it is larger than 4 KiB; write the data to a file and return its location")
	default:
		p.record.Result = string(scratch[:n])
		p.heap.note(n)
	}
}

func writeInput(path, contents string, setup *protocol.Setup) error {
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return failed("make "+path, err)
	}
	defer unix.Close(fd)
	for err = handOver(fd, setup); err == nil && contents != ""; {
		var n int
		n, err = unix.Write(fd, scratch[:copy(scratch[:], contents)])
		contents = contents[max(n, 0):]
	}
	if err != nil {
		return failed("write "+path, err)
	}
	return nil
}

func (p *peon) removeInputs() {
	for i := 0; i < len(p.launch.Files); i += 2 {
		_ = unix.Unlink(p.layout.File(p.launch.Attempt, p.launch.Files[i]))
	}
}

// handOver makes a file the task's user's.
func handOver(fd int, setup *protocol.Setup) error {
	if setup.UID < 0 {
		return nil
	}
	return unix.Fchown(fd, int(setup.UID), int(setup.GID))
}

// makeBelow makes the directories of a relative path below TASK_DIR, as far as it can without
// following a link. If that is not far enough, the task fails to enter it, and says why.
func (w *workdir) makeBelow(path string, setup *protocol.Setup) {
	fd := w.fd
	for name := range strings.SplitSeq(path, "/") {
		if name == ".." {
			return
		}
		if name == "" || name == "." {
			continue
		}
		made := unix.Mkdirat(fd, name, 0o755) == nil
		next, err := unix.Openat(fd, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err != nil {
			return
		}
		defer unix.Close(next)
		if fd = next; made && handOver(fd, setup) != nil {
			return
		}
	}
}
