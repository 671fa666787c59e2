package client

import (
	"context"
	"errors"
	"hash/crc32"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/tasktier/tasktier/task"
)

// LogOptions selects a task's output.
type LogOptions struct {
	// Stderr selects standard error in place of standard output.
	Stderr bool
	// Follow waits for the attempt to start, and returns once it has ended.
	Follow bool
	// Attempt counts from 1. Zero is the one that succeeded, or else the latest.
	Attempt int
}

var errLogMoved = errors.New("the connection broke, and the output has since been cut to the node's log limit, so it cannot be resumed; fetch it again")

// Logs copies one stream of one attempt to w. If the connection breaks it carries on from the
// byte that it had reached. A task that has not started has no output, which is not an error.
func (c *Client) Logs(ctx context.Context, id string, options LogOptions, w io.Writer) error {
	if options.Attempt == 0 {
		// The number is fixed now, or a resumed copy could land in the output of a later attempt.
		var err error
		if options.Attempt, err = c.chooseAttempt(ctx, id, options.Follow); err != nil || options.Attempt == 0 {
			return err
		}
	}
	stream := "stdout"
	if options.Stderr {
		stream = "stderr"
	}
	r := request{
		method: http.MethodGet, path: path("tasks", id, "logs"),
		query: query("stream", stream, "attempt", strconv.Itoa(options.Attempt), "follow", strconv.FormatBool(options.Follow)),
	}
	out := &tally{w: w}
	return c.persist(ctx, func(base string) (bool, error) {
		reply, err := c.send(ctx, base, r, nil)
		if err != nil {
			return false, err
		}
		defer reply.Body.Close()
		before, began := out.bytes, time.Now()
		if err = out.skipWritten(reply.Body); err == nil {
			_, err = io.Copy(out, reply.Body)
		}
		return out.bytes > before || time.Since(began) > time.Second, err
	})
}

// chooseAttempt returns 0 if there is none.
func (c *Client) chooseAttempt(ctx context.Context, id string, wait bool) (int, error) {
	status, err := c.Task(ctx, id)
	for err == nil && wait && status.State == task.Pending {
		status, err = c.Poll(ctx, id, task.Running, longestHold)
	}
	number := 0
	for _, attempt := range status.Attempts {
		if number = attempt.Number; attempt.State == task.Success {
			break
		}
	}
	return number, err
}

// tally counts and sums what passes to w, and marks w's errors as not worth another try.
type tally struct {
	w     io.Writer
	bytes int64
	sum   uint32
}

func (t *tally) Write(p []byte) (int, error) {
	n, err := t.w.Write(p)
	t.bytes, t.sum = t.bytes+int64(n), crc32.Update(t.sum, crc32.IEEETable, p[:n])
	if err != nil {
		return n, final{err}
	}
	return n, nil
}

// skipWritten reads past what has been written, and checks that it is still the same bytes.
func (t *tally) skipWritten(r io.Reader) error {
	again := &tally{w: io.Discard}
	if _, err := io.Copy(again, io.LimitReader(r, t.bytes)); err != nil {
		return err
	}
	if again.bytes != t.bytes || again.sum != t.sum {
		return final{errLogMoved}
	}
	return nil
}
