package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/tasktier/tasktier/internal/runner/console"
	"github.com/tasktier/tasktier/task"
)

// TerminalSize is in characters.
type TerminalSize struct{ Rows, Cols uint16 }

// Command is one to run inside a task.
type Command struct {
	// Args is the program and its arguments.
	Args []string
	// Stdin, if set, is read until it ends. One Read may still be waiting when Exec returns.
	Stdin io.Reader
	// Stdout and Stderr may be nil. With a terminal, all goes to Stdout.
	Stdout, Stderr io.Writer
	// TTY gives the command a terminal, of the kind Term and at first of Size. Resizes has later sizes.
	TTY     bool
	Term    string
	Size    TerminalSize
	Resizes <-chan TerminalSize
}

// Exec runs a command inside a running task, and returns its exit code, or 128 and the signal that
// ended it. Ending ctx ends the command, and never the task. Once it may have started, it is not repeated.
func (c *Client) Exec(ctx context.Context, id string, command Command) (exitCode int, err error) {
	r := request{path: path("tasks", id, "exec"), query: query(
		"stdin", strconv.FormatBool(command.Stdin != nil), "tty", strconv.FormatBool(command.TTY), "term", command.Term,
		"rows", strconv.Itoa(int(command.Size.Rows)), "cols", strconv.Itoa(int(command.Size.Cols)),
	)}
	r.query["command"] = command.Args
	last, err := c.converse(ctx, r, command)
	if last.Signal != 0 {
		return 128 + last.Signal, err
	}
	return last.ExitCode, err
}

// Feed sends a running task that was submitted with Stdin its input, and returns once that has ended or
// the task takes no more. A task can be fed only once. If this fails midway the task is terminated,
// so that it never takes a part for the whole. Sizes, which may be nil, are those of its terminal.
func (c *Client) Feed(ctx context.Context, id string, input io.Reader, sizes <-chan TerminalSize) error {
	_, err := c.converse(ctx, request{path: path("tasks", id, "stdin")}, Command{Stdin: input, Resizes: sizes})
	return err
}

func (c *Client) openSocket(ctx context.Context, r request) (ws *websocket.Conn, err error) {
	options := &websocket.DialOptions{HTTPClient: c.http, HTTPHeader: http.Header{"Authorization": {"Bearer " + c.token}}}
	err = c.persist(ctx, func(base string) (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, 2*replyTimeout)
		defer cancel()
		conn, reply, err := websocket.Dial(ctx, base+r.path+"?"+r.query.Encode(), options) //nolint:bodyclose // the library's to close
		if ws = conn; err != nil && reply != nil && reply.Body != nil {
			err = readProblem(reply)
		}
		if failure, ok := errors.AsType[*net.OpError](err); err != nil && (!ok || failure.Op != "dial") {
			return false, final{err}
		}
		return false, err
	})
	return ws, err
}

func (c *Client) converse(ctx context.Context, r request, streams Command) (last console.Control, err error) {
	ws, err := c.openSocket(ctx, r)
	if err != nil {
		return last, err
	}
	defer func() { _ = ws.CloseNow() }()
	ws.SetReadLimit(console.MaxMessageBytes)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	// A size that waits already goes first, or keys that were typed ahead would meet the old one.
	if len(streams.Resizes) > 0 {
		_ = sendSize(ctx, ws, <-streams.Resizes) // A broken connection is for the reader to find.
	}
	go sendSizes(ctx, ws, streams.Resizes)
	if streams.Stdin != nil {
		go func() {
			if err := sendInput(ctx, ws, streams.Stdin); err != nil {
				cancel(fmt.Errorf("cannot read the input: %w", err))
			}
		}()
	}
	outputs := map[byte]io.Writer{console.Stdout: streams.Stdout, console.Stderr: streams.Stderr}
	for !last.Done {
		// The daemon is never silent for long, so silence is a connection that was lost without a word.
		patience, stop := context.WithTimeout(ctx, 2*replyTimeout)
		kind, data, err := ws.Read(patience)
		stop()
		switch {
		case ctx.Err() != nil:
			return last, context.Cause(ctx)
		case err != nil:
			return last, fmt.Errorf("the connection to the task was lost: %w", err)
		case kind == websocket.MessageText:
			err = json.Unmarshal(data, &last)
		case len(data) > 0 && outputs[data[0]] != nil:
			_, err = outputs[data[0]].Write(data[1:])
		}
		if err != nil {
			return last, err
		}
	}
	if last.Error != "" {
		return last, errors.New(last.Error)
	}
	return last, nil
}

// sendInput returns only the input's own error. The connection's is for its reader to find.
func sendInput(ctx context.Context, ws *websocket.Conn, input io.Reader) error {
	for buffer := make([]byte, 64<<10); ; {
		n, err := input.Read(buffer)
		if n > 0 && ws.Write(ctx, websocket.MessageBinary, buffer[:n]) != nil {
			return nil
		}
		if errors.Is(err, io.EOF) {
			_ = wsjson.Write(ctx, ws, console.Control{EOF: true})
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func sendSizes(ctx context.Context, ws *websocket.Conn, sizes <-chan TerminalSize) {
	for {
		select {
		case size, open := <-sizes:
			if !open || sendSize(ctx, ws, size) != nil {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}

func sendSize(ctx context.Context, ws *websocket.Conn, size TerminalSize) error {
	return wsjson.Write(ctx, ws, console.Control{Rows: size.Rows, Cols: size.Cols})
}

// TaskFiles returns a tar of a path in a task's directory, running or finished, which the caller must
// close. Its names begin with the path's last, unless the path is "." or empty.
func (c *Client) TaskFiles(ctx context.Context, id, name string) (tar io.ReadCloser, err error) {
	err = c.persist(ctx, func(base string) (bool, error) {
		reply, err := c.send(ctx, base, request{method: http.MethodGet, path: path("tasks", id, "files"), query: query("path", name)}, nil) //nolint:bodyclose // the caller's
		if err == nil {
			tar = reply.Body
		}
		return false, err
	})
	return tar, err
}

// TaskListing describes a folder of a task's directory.
func (c *Client) TaskListing(ctx context.Context, id, name string) (task.Listing, error) {
	return call[task.Listing](ctx, c, request{method: http.MethodGet, path: path("tasks", id, "listing"), query: query("path", name)})
}
