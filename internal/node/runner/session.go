package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/tasktier/tasktier/internal/node/peon/passing"
	"github.com/tasktier/tasktier/internal/node/peon/protocol"
	"github.com/tasktier/tasktier/internal/runner"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier/leaf"
)

// enterPatience is how long a peon has to let a caller in.
const enterPatience = 20 * time.Second

// session is a runner.Session.
type session struct {
	// conn leads to the command's parent or, for an attempt's input, to the peon.
	conn    *net.UnixConn
	isInput bool
	// in is nil if there is no input. With a terminal it is also the only one of outs.
	in       *os.File
	outs     []*os.File
	terminal bool
	// midLine means that the last byte written was no line's end.
	midLine bool
}

// Exec implements runner.Inside.
func (r *Runner) Exec(ctx context.Context, attempt string, command runner.Command) (runner.Session, error) {
	request := &protocol.Launch{Command: command.Args, Rows: int64(command.Rows), Cols: int64(command.Cols), Input: inputOf(command.Stdin, command.TTY)}
	if command.TTY {
		request.Env = []string{"TERM=" + cmp.Or(command.Term, "xterm")}
	}
	s, files, err := r.enter(ctx, &protocol.Enter{Attempt: attempt}, request)
	if err != nil {
		return nil, err
	}
	switch s.outs = files; {
	case command.TTY:
		s.in, s.terminal = files[0], true
	case len(files) == 3:
		s.in, s.outs = files[2], files[:2]
	}
	return s, nil
}

// Input implements runner.Inside.
func (r *Runner) Input(ctx context.Context, attempt string) (runner.Session, error) {
	s, files, err := r.enter(ctx, &protocol.Enter{Attempt: attempt, Input: 1}, nil)
	if err != nil {
		return nil, err
	}
	info, _ := files[0].Stat() // It has just been looked at.
	s.in, s.isInput, s.terminal = files[0], true, info != nil && info.Mode()&os.ModeCharDevice != 0
	return s, nil
}

func inputOf(stdin, tty bool) int64 {
	switch {
	case tty:
		return protocol.TerminalInput
	case stdin:
		return protocol.PipeInput
	}
	return protocol.NoInput
}

// enter returns one to three files.
func (r *Runner) enter(ctx context.Context, m *protocol.Enter, request *protocol.Launch) (*session, []*os.File, error) {
	if err := r.awaitAdoption(ctx, m.Attempt); err != nil {
		return nil, nil, err
	}
	conn, err := r.knock(m)
	if err != nil {
		return nil, nil, err
	}
	s := &session{conn: conn}
	_ = conn.SetDeadline(time.Now().Add(enterPatience))
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer stop()
	if request != nil {
		_, _ = conn.Write(protocol.Append(nil, request)) // If it has been closed, the answer says why.
	}
	var news protocol.News
	fds, err := s.receive(&news)
	files, usable := adoptStreams(fds)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = errors.New("its peon does not answer")
	case err != nil && r.whileLive(m.Attempt) == nil, news.What == protocol.Ending:
		err = runner.ErrEnded
	case err != nil:
		err = errors.New("its peon closed the way in: it has died, or is of an older release")
	case news.What == protocol.NotStarted:
		err = &task.FieldError{Field: "command", Message: clipMessage(news.Message)}
	case news.What != protocol.Started || !usable:
		err = errors.New(cmp.Or(clipMessage(news.Message), "its peon's answer makes no sense"))
	default:
		return s, files, conn.SetDeadline(time.Time{})
	}
	s.outs = files
	s.Close()
	return nil, nil, err
}

// knock sends an Enter to the attempt's peon, and returns this end of its connection.
func (r *Runner) knock(m *protocol.Enter) (*net.UnixConn, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	ours := os.NewFile(uintptr(ends[0]), "session")
	defer ours.Close()
	defer passing.Close(ends[1])
	conn, err := net.FileConn(ours)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch a := r.attempts[m.Attempt]; {
	case a == nil || a.phase == leaf.Ended:
		err = runner.ErrEnded
	case a.phase != leaf.Running || a.peon == nil:
		err = errors.New("it has not started yet")
	default:
		err = a.peon.sendWith(m, ends[1])
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn.(*net.UnixConn), nil
}

// sendWith sends a short message with a descriptor. Unlike send it cannot wait for room.
func (p *peon) sendWith(m protocol.Message, fd int) error {
	p.sending.Lock()
	defer p.sending.Unlock()
	err := error(syscall.EAGAIN)
	if p.greeted && len(p.outbox) == 0 {
		_ = p.raw.Control(func(socket uintptr) { err = passing.Send(int(socket), m, fd) })
	}
	if err != nil {
		return fmt.Errorf("its peon is not listening: %w", err)
	}
	return nil
}

// adoptStreams makes files that can be closed while they are read. A task may have had a hand in
// what was sent, so only pipes and devices are usable.
func adoptStreams(fds []int) (files []*os.File, usable bool) {
	usable = len(fds) > 0 && len(fds) <= 3
	for _, fd := range fds {
		var stat unix.Stat_t
		err := errors.Join(unix.SetNonblock(fd, true), unix.Fstat(fd, &stat))
		kind := stat.Mode & unix.S_IFMT
		usable = usable && err == nil && (kind == unix.S_IFIFO || kind == unix.S_IFCHR)
		files = append(files, os.NewFile(uintptr(fd), "stream"))
	}
	return files, usable
}

func (s *session) receive(news *protocol.News) ([]int, error) {
	return passing.Receive(func(p, control []byte) (int, int, error) {
		n, controlBytes, _, _, err := s.conn.ReadMsgUnix(p, control)
		return n, controlBytes, err
	}, news)
}

func (s *session) Write(p []byte) (int, error) {
	if s.in == nil {
		return 0, syscall.EPIPE
	}
	if len(p) > 0 {
		s.midLine = p[len(p)-1] != '\n'
	}
	return s.in.Write(p)
}

// EndInput has nobody to report an error to: a process that has gone needs no end of file.
func (s *session) EndInput() {
	const endOfFile = "\x04"
	switch {
	case s.terminal && s.midLine:
		_, _ = s.in.WriteString(endOfFile + endOfFile) // The first only ends the line.
	case s.terminal:
		_, _ = s.in.WriteString(endOfFile)
	case s.in != nil:
		_ = s.in.Close()
	}
	if s.isInput {
		_, _ = s.conn.Write([]byte{1})
	}
}

func (s *session) Resize(rows, cols uint16) {
	if !s.terminal {
		return
	}
	if raw, err := s.in.SyscallConn(); err == nil {
		// It fails only for a terminal that has gone.
		_ = raw.Control(func(fd uintptr) {
			_ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: cols})
		})
	}
}

func (s *session) Wait(stdout, stderr io.Writer) (runner.Exit, error) {
	var copies errgroup.Group
	for i, out := range s.outs {
		copies.Go(func() error {
			// A terminal that nobody has open any more reads as EIO.
			if _, err := io.Copy([]io.Writer{stdout, stderr}[i%2], out); err != nil && !errors.Is(err, syscall.EIO) {
				s.Close()
				return err
			}
			return nil
		})
	}
	var news protocol.News
	fds, err := s.receive(&news)
	passing.Close(fds...)
	ended := err != nil || news.What != protocol.Exited
	if ended {
		// What it left behind may hold the streams for all of the task's grace.
		defer time.AfterFunc(time.Second, s.Close).Stop()
	}
	err = copies.Wait()
	switch {
	case s.isInput:
		return runner.Exit{}, nil
	case ended:
		return runner.Exit{}, runner.ErrEnded
	}
	return runner.Exit{Code: int(news.ExitCode), Signal: int(news.Signal)}, err
}

func (s *session) Close() {
	_ = s.conn.Close()
	_ = s.in.Close() // It may be nil, or closed.
	for _, out := range s.outs {
		_ = out.Close()
	}
}
