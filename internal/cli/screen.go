package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"golang.org/x/term"
)

// screen is standard error. On a terminal it keeps a few live lines below everything else that is
// printed, which must therefore go through it.
type screen struct {
	w io.Writer
	// fd is the terminal, or -1.
	fd int

	mu    sync.Mutex
	live  []string
	drawn int
	// midLine is set while the cursor is after output that has no newline yet.
	midLine bool
}

func newScreen(w io.Writer) *screen { return &screen{w: w, fd: terminal(w)} }

// terminal returns the descriptor of w if it is a terminal that can move its cursor, or else -1.
func terminal(w io.Writer) int {
	if file, ok := w.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		return int(file.Fd())
	}
	return -1
}

func (s *screen) isLive() bool { return s.fd >= 0 }

// show replaces the live lines. Off a terminal it does nothing.
func (s *screen) show(lines ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.live = lines
	fmt.Fprint(s.w, s.erase()+s.draw())
}

// note prints a line that stays.
func (s *screen) note(format string, args ...any) {
	fmt.Fprintln(s.through(s.w), clean(fmt.Sprintf(format, args...)))
}

func (s *screen) erase() string {
	if s.drawn == 0 {
		return ""
	}
	up := s.drawn
	s.drawn = 0
	return fmt.Sprintf("\r\x1b[%dA\x1b[J", up)
}

// draw keeps within the window, since lines that wrapped or scrolled away could not be erased.
func (s *screen) draw() string {
	if !s.isLive() || s.midLine || len(s.live) == 0 {
		return ""
	}
	width, height, err := term.GetSize(s.fd)
	if err != nil || width == 0 || height == 0 {
		width, height = 80, 24
	}
	var out strings.Builder
	for _, line := range s.live[:min(len(s.live), height-1)] {
		out.WriteString(shorten(clean(line), width-1) + "\n")
		s.drawn++
	}
	return out.String()
}

// through returns a writer to w that does not collide with the live lines, or with other such writers.
func (s *screen) through(w io.Writer) io.Writer {
	return &screenWriter{screen: s, w: w, shared: terminal(w) >= 0}
}

type screenWriter struct {
	screen *screen
	w      io.Writer
	shared bool
}

func (sw *screenWriter) Write(p []byte) (int, error) {
	s := sw.screen
	s.mu.Lock()
	defer s.mu.Unlock()
	if !sw.shared || !s.isLive() || len(p) == 0 {
		return sw.w.Write(p)
	}
	fmt.Fprint(s.w, s.erase())
	n, err := sw.w.Write(p)
	s.midLine = p[len(p)-1] != '\n'
	fmt.Fprint(s.w, s.draw())
	return n, err
}
