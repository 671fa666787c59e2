package peon

import (
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/tasktier/tasktier/internal/node/peon/output"
	"github.com/tasktier/tasktier/internal/node/peon/protocol"
)

// scratch is for every large read. Its pages cost nothing until a task writes that much at once.
var scratch [64 << 10]byte

// maxPipeBytes is the most that Linux lets an unprivileged task enlarge its pipe to, by default.
const maxPipeBytes = 1 << 20

// stream is the pipe of one of a task's outputs. The peon keeps the writing end open too, so that it
// is not woken for an end of file: the end of the tree is what counts.
type stream struct {
	// suffix is empty while the pipe is closed.
	suffix      string
	read, write int
	file        *output.Writer
}

func (s *stream) open(suffix string, setup *protocol.Setup) error {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return failed("make a pipe", err)
	}
	*s = stream{suffix: suffix, read: ends[0], write: ends[1]}
	_, err := unix.FcntlInt(uintptr(s.read), unix.F_SETFL, unix.O_NONBLOCK)
	if err == nil {
		err = handOver(s.write, setup) // or the task could not open /dev/stdout
	}
	if err != nil {
		return failed("set up a pipe", err)
	}
	return nil
}

// pump moves one read's worth to disk, so that a flood of output cannot keep the loop from its
// deadlines. It reports whether there was any.
func (p *peon) pump(s *stream) bool {
	n, _ := unix.Read(s.read, scratch[:])
	if n <= 0 {
		return false
	}
	if s.file == nil {
		s.file = output.NewWriter(p.layout.File(p.record.Attempt, s.suffix), p.setup.LogLimit)
		p.record.Leftovers++
		p.heap.note(512)
	}
	if s.file.Add(scratch[:n]); s.file.Dropped > 0 {
		p.heap.note(256)
	}
	return true
}

func (p *peon) closeStreams() {
	for i := range p.attempt.streams {
		s := &p.attempt.streams[i]
		if s.suffix == "" {
			continue
		}
		// The bound is for a pipe that the task has passed to a process outside its tree.
		for range 4 * maxPipeBytes / len(scratch) {
			if !p.pump(s) {
				break
			}
		}
		_ = unix.Close(s.read)
		_ = unix.Close(s.write)
		if s.file != nil {
			if s.file.Close(); s.file.Dropped > 0 {
				p.addNote(strconv.FormatInt(s.file.Dropped, 10) + " bytes of " + s.suffix + " were dropped: " + s.file.Err.Error())
			}
		}
		*s = stream{}
	}
}
