package cli

import (
	"context"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"golang.org/x/term"

	"github.com/tasktier/tasktier/client"
)

// makeRaw, if wanted, has every key go to the far terminal as it is. The result undoes that, and may be repeated.
func (a *app) makeRaw(wanted bool) (restore func()) {
	if file, ok := a.in.(*os.File); ok && wanted {
		if before, err := term.MakeRaw(int(file.Fd())); err == nil {
			return sync.OnceFunc(func() { _ = term.Restore(int(file.Fd()), before) }) // It fails only for a terminal that has gone.
		}
	}
	return func() {}
}

// terminalSize is zero if tierctl has no terminal.
func (a *app) terminalSize() client.TerminalSize {
	out, _ := a.out.(*os.File)
	in, _ := a.in.(*os.File)
	for _, file := range []*os.File{out, in} {
		if cols, rows, err := term.GetSize(int(file.Fd())); err == nil {
			return client.TerminalSize{Rows: uint16(rows), Cols: uint16(cols)}
		}
	}
	return client.TerminalSize{}
}

// terminalSizes gives the size now, and after each change, until ctx ends.
func (a *app) terminalSizes(ctx context.Context) <-chan client.TerminalSize {
	sizes, changes := make(chan client.TerminalSize, 1), make(chan os.Signal, 1)
	signal.Notify(changes, syscall.SIGWINCH)
	sizes <- a.terminalSize()
	go func() {
		defer signal.Stop(changes)
		for ctx.Err() == nil {
			select {
			case <-changes:
				select {
				case <-sizes: // It is out of date.
				default:
				}
				sizes <- a.terminalSize()
			case <-ctx.Done():
			}
		}
	}()
	return sizes
}
