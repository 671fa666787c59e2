// Package passing owns messages that carry descriptors over a Unix socket, between a node master, a
// peon, and the peon program's other roles. The other end may be in a task's hands.
package passing

import (
	"encoding/binary"
	"io"

	"golang.org/x/sys/unix"

	"github.com/tasktier/tasktier/internal/node/peon/protocol"
)

const (
	maxFrameBytes = 1 << 20
	// maxDescriptors is the most that one message brings. The kernel closes any more.
	maxDescriptors = 4
)

// Send writes a short message without waiting.
func Send(socket int, m protocol.Message, fds ...int) error {
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	return unix.Sendmsg(socket, protocol.Append(nil, m), rights, nil, unix.MSG_NOSIGNAL|unix.MSG_DONTWAIT)
}

// Reader reads bytes, and the control messages that came with them.
type Reader func(p, control []byte) (n, controlBytes int, err error)

// From returns the Reader of a descriptor.
func From(socket int) Reader {
	return func(p, control []byte) (int, int, error) {
		for {
			n, controlBytes, _, _, err := unix.Recvmsg(socket, p, control, unix.MSG_CMSG_CLOEXEC)
			if err != unix.EINTR {
				return n, controlBytes, err
			}
		}
	}
}

// Receive reads one message and no further. The caller owns the descriptors, and gets none with an error.
func Receive(read Reader, m protocol.Message) (fds []int, err error) {
	control := make([]byte, unix.CmsgSpace(4*maxDescriptors))
	fill := func(p []byte) error {
		for len(p) > 0 {
			n, controlBytes, err := read(p, control)
			if err != nil {
				return err
			}
			if fds = append(fds, Descriptors(control[:controlBytes])...); len(fds) > maxDescriptors {
				return protocol.ErrDamaged
			}
			if n == 0 {
				return io.EOF
			}
			p = p[n:]
		}
		return nil
	}
	frame := make([]byte, 4)
	if err = fill(frame); err == nil {
		frame = append(frame, make([]byte, min(max(binary.LittleEndian.Uint32(frame), 4), maxFrameBytes)-4)...)
		err = fill(frame[4:])
	}
	if err == nil {
		err = Decode(frame, m)
	}
	if err != nil {
		Close(fds...)
		return nil, err
	}
	return fds, nil
}

// Decode reads a message from the whole of its frame.
func Decode(data []byte, m protocol.Message) error {
	frame, _, err := protocol.Next(data)
	if err != nil {
		return err
	}
	if frame == nil {
		return protocol.ErrDamaged
	}
	return frame.Decode(m)
}

// Descriptors returns those that control messages hold.
func Descriptors(control []byte) (fds []int) {
	messages, _ := unix.ParseSocketControlMessage(control) // the kernel wrote them
	for i := range messages {
		more, _ := unix.ParseUnixRights(&messages[i]) // another kind has none
		fds = append(fds, more...)
	}
	return fds
}

// Close closes those of the descriptors that are not negative.
func Close(fds ...int) {
	for _, fd := range fds {
		if fd >= 0 {
			_ = unix.Close(fd)
		}
	}
}
