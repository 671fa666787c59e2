package peon

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/tasktier/tasktier/internal/node/peon/protocol"
)

// journal is the record file. It is overwritten in place and never synced: the page cache outlives
// any process, and after a reboot the master trusts no absence of a record.
type journal struct {
	path   string
	fd     int
	cPath  *byte
	buffer []byte
}

func (j *journal) open(path string) (err error) {
	if j.fd, err = unix.Open(path, unix.O_WRONLY|unix.O_CLOEXEC, 0); err == nil {
		j.cPath, err = unix.BytePtrFromString(path)
	}
	if err != nil {
		return failed("open "+path, err)
	}
	j.path = path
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

// inPlace reports whether a master could still find the file. A passing error is no proof that it
// cannot. It is asked for as long as a task runs, so it makes no garbage.
func (j *journal) inPlace() bool {
	var stat unix.Stat_t
	if unix.Fstat(j.fd, &stat) == nil && stat.Nlink == 0 {
		return false
	}
	_, _, errno := unix.Syscall(unix.SYS_FACCESSAT, 0, uintptr(unsafe.Pointer(j.cPath)), unix.F_OK) // the path is absolute
	return errno != unix.ENOENT && errno != unix.ENOTDIR
}
