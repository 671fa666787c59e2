// Package proc finds processes in /proc and signals them without ever hitting one that merely has
// the same pid. Where there is no /proc it finds none.
package proc

import (
	"bytes"
	"strconv"
	"syscall"
)

// ID tells a process from every other of the same boot.
type ID struct {
	PID int `json:"pid"`
	// Start is in clock ticks since boot.
	Start int64 `json:"start"`
}

// Process is a reading of /proc/PID/stat.
type Process struct {
	ID
	Parent, Group int
	// Dead means that it only waits to be reaped, and Stopped that a signal or a debugger holds it.
	Dead, Stopped bool
	// CPUTimeMS includes the children that it has reaped.
	CPUTimeMS, RSSBytes int64
}

// Linux reports times at 100 ticks a second, whatever the kernel's own rate.
const tickMS = 10

// Find reads the process that has pid now.
func Find(pid int) (p Process, found bool) {
	var buffer [1024]byte
	text := ReadFile(dir(pid)+"/stat", buffer[:0])
	// The name before this bracket is the process's to choose, and may hold spaces and brackets.
	text = text[bytes.LastIndexByte(text, ')')+1:]
	if len(text) < 2 {
		return p, false
	}
	state := text[1]
	var field [25]int64 // numbered as in proc_pid_stat(5)
	for i := 2; i < len(field); i++ {
		field[i], text = number(text)
	}
	return Process{
		ID:     ID{PID: pid, Start: field[22]},
		Parent: int(field[4]),
		Group:  int(field[5]),
		// A process whose first thread has exited reads as a zombie while the others run.
		Dead:      (state == 'Z' || state == 'X') && field[20] <= 1,
		Stopped:   state == 'T' || state == 't',
		CPUTimeMS: (field[14] + field[15] + field[16] + field[17]) * tickMS,
		RSSBytes:  field[24] * int64(syscall.Getpagesize()),
	}, true
}

// Alive reports whether this very process still runs.
func (id ID) Alive() bool {
	p, found := Find(id.PID)
	return found && p.ID == id && !p.Dead
}

// All reads every process.
func All() []Process {
	var all []Process
	for _, pid := range Numbers("/proc") {
		if p, found := Find(pid); found {
			all = append(all, p)
		}
	}
	return all
}

// Descendants reads the processes below pid, parents first. It may miss one that is forking or
// being orphaned, so a caller that must have them all asks until there are none.
func Descendants(pid int) []Process {
	children := listedChildren
	if syscall.Access("/proc/thread-self/children", 0) != nil {
		children = scannedChildren()
	}
	below := children(pid)
	for i := 0; i < len(below); i++ {
		below = append(below, children(below[i].PID)...)
	}
	return below
}

func listedChildren(pid int) (children []Process) {
	var buffer [256]byte
	for _, thread := range Numbers(dir(pid) + "/task") {
		text := ReadFile(dir(pid)+"/task/"+strconv.Itoa(thread)+"/children", buffer[:0])
		for len(text) > 0 {
			var child int64
			child, text = number(text)
			if p, found := Find(int(child)); found && p.Parent == pid {
				children = append(children, p)
			}
		}
	}
	return children
}

// scannedChildren serves kernels that were built without the children files.
func scannedChildren() func(int) []Process {
	byParent := map[int][]Process{}
	for _, p := range All() {
		byParent[p.Parent] = append(byParent[p.Parent], p)
	}
	return func(pid int) []Process {
		children := byParent[pid]
		delete(byParent, pid)
		return children
	}
}

// BootID names this boot of the machine.
func BootID() string {
	return string(bytes.TrimSpace(ReadFile("/proc/sys/kernel/random/boot_id", nil)))
}

// Field returns the number that follows label in a file of the kernel's, or 0.
func Field(path, label string) int64 {
	var buffer [2048]byte
	_, text, _ := bytes.Cut(ReadFile(path, buffer[:0]), []byte(label))
	n, _ := number(bytes.TrimLeft(text, " \t"))
	return n
}

// ReadFile appends to b as much of a file as can be read.
func ReadFile(path string, b []byte) []byte {
	fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return b
	}
	defer syscall.Close(fd)
	for {
		if len(b) == cap(b) {
			b = append(b, make([]byte, 256)...)[:len(b)]
		}
		n, _ := syscall.Read(fd, b[len(b):cap(b)])
		if n <= 0 {
			return b
		}
		b = b[:len(b)+n]
	}
}

// Numbers lists the names in a directory that are numbers: processes, threads or descriptors.
func Numbers(path string) (numbers []int) {
	fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_DIRECTORY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer syscall.Close(fd)
	var buffer [2048]byte
	for {
		n, _ := syscall.ReadDirent(fd, buffer[:])
		if n <= 0 {
			return numbers
		}
		_, _, names := syscall.ParseDirent(buffer[:n], -1, nil)
		for _, name := range names {
			if number, err := strconv.Atoi(name); err == nil {
				numbers = append(numbers, number)
			}
		}
	}
}

func dir(pid int) string { return "/proc/" + strconv.Itoa(pid) }

// number reads the digits that begin text, and returns what follows the next space.
func number(text []byte) (n int64, rest []byte) {
	word, rest, _ := bytes.Cut(text, []byte(" "))
	for _, digit := range word {
		if digit < '0' || digit > '9' {
			break
		}
		n = n*10 + int64(digit-'0')
	}
	return n, rest
}
