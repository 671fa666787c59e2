package peon

import (
	"bytes"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tasktier/tasktier/internal/node/peon/protocol"
)

// Anyone who can reach the port may call, so callers are bounded in number, time and size.
const (
	maxCallers      = 16
	callerPatience  = int64(10 * time.Second)
	maxRequestBytes = 64 << 10
)

// deadhand answers as a Switch of package deadhand does, without the weight of net/http.
type deadhand struct {
	timeout  int64
	deadline int64
	tripped  bool
	callers  []caller
}

type caller struct {
	fd    int
	since int64
	// head is the start of the request, which holds all that matters.
	head [32]byte
	read int
	// newlines counts those just read in a row. Two end the header.
	newlines int
	answered bool
}

func (d *deadhand) arm(now, timeout int64) { d.timeout, d.deadline = timeout, after(now, timeout) }

func (d *deadhand) watch(w *waiter) {
	w.add(protocol.DeadhandFD, unix.POLLIN)
	for i := range d.callers {
		w.add(d.callers[i].fd, unix.POLLIN)
	}
}

func (d *deadhand) serve(w *waiter, now int64) {
	for i := len(d.callers) - 1; i >= 0; i-- {
		if c := &d.callers[i]; (w.ready(c.fd) && !d.hear(c, now)) || now-c.since > callerPatience {
			d.drop(i)
		}
	}
	for n := 0; n < maxCallers && w.ready(protocol.DeadhandFD); n++ {
		fd, err := accept(protocol.DeadhandFD)
		if err != nil {
			return
		}
		if len(d.callers) == maxCallers {
			d.drop(0)
		}
		d.callers = append(d.callers, caller{fd: fd, since: now})
		if last := len(d.callers) - 1; !d.hear(&d.callers[last], now) {
			d.drop(last)
		}
	}
}

func (d *deadhand) drop(i int) {
	_ = unix.Close(d.callers[i].fd)
	d.callers = slices.Delete(d.callers, i, i+1)
}

// hear reads from a caller and reports whether to keep it. It reads on after the answer, because
// closing a socket with a body unread would reset the connection, and could lose the answer.
func (d *deadhand) hear(c *caller, now int64) bool {
	buffer := scratch[:4<<10]
	n, err := unix.Read(c.fd, buffer)
	if n <= 0 {
		return wouldBlock(err)
	}
	copy(c.head[min(c.read, len(c.head)):], buffer[:n])
	c.read += n
	for _, b := range buffer[:n] {
		if b == '\n' {
			c.newlines++
		} else if b != '\r' {
			c.newlines = 0
		}
		if c.newlines == 2 && !c.answered {
			c.answered = true
			reply := append(append(buffer[:0], "HTTP/1.1 "...), d.answer(c.head[:], now)...)
			_, _ = unix.SendmsgN(c.fd, append(reply, "\r\nConnection: close\r\n\r\n"...), nil, nil, unix.MSG_NOSIGNAL)
			_ = unix.Shutdown(c.fd, unix.SHUT_WR)
			break
		}
	}
	return c.read < maxRequestBytes
}

func (d *deadhand) answer(head []byte, now int64) string {
	method, target, _ := bytes.Cut(head, []byte(" "))
	switch {
	case !bytes.HasPrefix(target, []byte("/v1/deadhand ")) && !bytes.HasPrefix(target, []byte("/v1/deadhand?")):
		return "404 Not Found\r\nContent-Length: 0"
	case string(method) != "POST":
		return "405 Method Not Allowed\r\nAllow: POST\r\nContent-Length: 0"
	case d.tripped:
		return "410 Gone\r\nContent-Length: 0"
	}
	d.arm(now, d.timeout)
	return "204 No Content"
}
