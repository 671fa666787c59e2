package peon

import (
	"golang.org/x/sys/unix"

	"github.com/tasktier/tasktier/internal/peon/protocol"
)

// journal is the record file. It is overwritten in place and never synced: the page cache outlives
// any process, and after a reboot the master trusts no absence of a record.
type journal struct {
	path   string
	fd     int
	inode  uint64
	buffer []byte
}

func (j *journal) open(path string) (err error) {
	var stat unix.Stat_t
	if j.fd, err = unix.Open(path, unix.O_WRONLY|unix.O_CLOEXEC, 0); err == nil {
		err = unix.Fstat(j.fd, &stat)
	}
	if err != nil {
		return failed("open "+path, err)
	}
	j.path, j.inode = path, stat.Ino
	return nil
}

func (j *journal) write(r *protocol.Record) error {
	j.buffer = protocol.AppendRecord(j.buffer[:0], r)
	n, err := unix.Pwrite(j.fd, j.buffer, 0)
	if err == nil && n < len(j.buffer) {
		err = unix.ENOSPC
	}
	if err != nil {
		return failed("write "+j.path, err)
	}
	return nil
}

// inPlace reports whether a master could still find the file. A passing error is no proof that it cannot.
func (j *journal) inPlace() bool {
	var stat unix.Stat_t
	if err := unix.Stat(j.path, &stat); err != nil {
		return !is(err, unix.ENOENT) && !is(err, unix.ENOTDIR)
	}
	return stat.Ino == j.inode
}
