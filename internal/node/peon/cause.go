package peon

import (
	"strings"

	"golang.org/x/sys/unix"
)

// causeOf says why a program that is there could not be executed, since the kernel's error blames
// the program for what its interpreter lacks. It returns "" if it knows no more than the error does.
// The peon may be root and the task not, so it quotes only a file that anyone, or the task, may read.
func causeOf(program, dir string, err error, uid int64) string {
	switch {
	case is(err, unix.E2BIG):
		return "its arguments and variables are more than this node's kernel takes"
	case is(err, unix.ENOEXEC):
		return "it is no program for this machine, and does not start with a #! line (a byte order mark hides one)"
	case !is(err, unix.ENOENT) && !is(err, unix.EACCES):
		return ""
	}
	if !strings.HasPrefix(program, "/") {
		program = dir + "/" + program
	}
	var stat unix.Stat_t
	switch {
	case unix.Stat(program, &stat) != nil:
		return ""
	case stat.Mode&unix.S_IFMT != unix.S_IFREG:
		return "it is not a plain file"
	case stat.Mode&0o111 == 0:
		return "it is not executable; use chmod +x"
	case is(err, unix.EACCES):
		return ""
	}
	line, _, _ := strings.Cut(headOf(program, uid), "\n")
	switch words := strings.Fields(strings.TrimPrefix(line, "#!")); {
	case !strings.HasPrefix(line, "#!") || len(words) == 0:
		return "it is there, but the loader or interpreter that it needs is not"
	case strings.HasSuffix(line, words[0]+"\r"):
		return "its #! line ends in a carriage return; save the script with LF line ends, not CRLF"
	default:
		return "it is there, but its interpreter " + words[0] + " is not"
	}
}

// headOf returns as much of a file as the kernel reads for a #! line.
func headOf(path string, uid int64) string {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || (uid >= 0 && int64(stat.Uid) != uid && stat.Mode&0o004 == 0) {
		return ""
	}
	n, _ := unix.Read(fd, scratch[:256])
	return string(scratch[:max(n, 0)])
}
