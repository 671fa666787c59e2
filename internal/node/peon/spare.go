package peon

import (
	"golang.org/x/sys/unix"

	"github.com/tasktier/tasktier/internal/node/peon/protocol"
)

// lowDiskBytes is the free room below which a result is kept off the disk. A task would have to
// write all of that between two rounds to fill the disk unnoticed.
const lowDiskBytes = 1 << 30

// spare is the state of an attempt's spare result file, which is in memory. Blocks that were
// allocated on the disk would not do: a shell's ">" frees them before it writes.
type spare int

const (
	spareUnneeded spare = iota
	spareLinked
	spareImpossible
)

// spareResultIfLow makes TASK_RESULT a link to the spare file once the disk is nearly full. Until
// then TASK_DIR stays empty, as `git clone URL .` needs it to be, and a task costs no file.
func (p *peon) spareResultIfLow() {
	w := &p.workdir
	var disk unix.Statfs_t
	if p.attempt.spare != spareUnneeded || unix.Fstatfs(w.fd, &disk) != nil || disk.Bavail*uint64(disk.Bsize) >= lowDiskBytes {
		return
	}
	p.attempt.spare = spareImpossible
	p.heap.note(512)
	path := protocol.SpareResult(p.name)
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	link := func() error { return unix.Symlinkat(path, w.fd, protocol.ResultName) }
	if unix.Fallocate(fd, unix.FALLOC_FL_KEEP_SIZE, 0, protocol.MaxResultBytes) != nil || handOver(fd, &p.setup) != nil || w.quietly(link) != nil {
		_ = unix.Unlink(path)
		return
	}
	p.attempt.spare = spareLinked
}

// takeSpareResult reads and removes the spare file, unless the task has put something in place of the link.
func (p *peon) takeSpareResult() {
	if p.attempt.spare != spareLinked {
		return
	}
	w, path := &p.workdir, protocol.SpareResult(p.name)
	if n, err := unix.Readlinkat(w.fd, protocol.ResultName, scratch[:]); err == nil && string(scratch[:n]) == path {
		_ = w.quietly(func() error { return unix.Unlinkat(w.fd, protocol.ResultName, 0) })
		p.readResult(path)
	}
	_ = unix.Unlink(path)
}

// quietly makes a change to the directory that does not count as the task's use of it.
func (w *workdir) quietly(change func() error) error {
	var stat unix.Stat_t
	untouched := unix.Fstat(w.fd, &stat) == nil && stat.Ctim == w.claimed.Ctim
	err := change()
	if untouched && unix.Fstat(w.fd, &stat) == nil {
		w.claimed.Ctim = stat.Ctim
	}
	return err
}
