package api

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tasktier/tasktier/internal/host/auth"
	"github.com/tasktier/tasktier/internal/runner"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

const bytesType = "application/octet-stream"

var (
	streamParam  = choiceParam("stream", "Which output; stdout by default.", runner.Stdout, runner.Stderr)
	followParam  = FlagParam("follow", "Wait for the attempt to start, and go on until it ends.")
	attemptParam = numberParam("attempt", "The attempt's number, from 1; the latest by default.", 0)
	leafParam    = TextParam("path", "The whole path from this tier master to the leaf.")
)

// logs finds attempts' output. Only a leaf has a runner.
type logs struct{ runner runner.Runner }

func (s *Server) addLogs(output runner.Runner) {
	s.addInside(output)
	l := logs{output}
	s.Stream(Route{
		Method: http.MethodGet, Path: "/v1/tasks/{id}/logs", Role: auth.Read, Params: []Param{streamParam, followParam, attemptParam},
		ID: "getLogs", Summary: "Read a task's output",
	}, bytesType, l.ofTask)
	if s.isCoordinator() {
		return
	}
	// The tiers between a coordinator and a leaf may have forgotten the attempt, so this goes by path.
	s.Stream(Route{
		Method: http.MethodGet, Path: "/v1/attempts/{id}/logs", Role: auth.Read, Params: []Param{leafParam, streamParam, followParam},
		// A leaf needs its core only to follow, so it can show output while its disk is full.
		Local: output != nil,
		ID:    "getAttemptLogs", Summary: "Read an attempt's output from the leaf at a path",
	}, bytesType, func(c *Call, w io.Writer) error {
		return l.ofAttempt(c, w, tier.Location{Attempt: c.Path("id"), Path: cmp.Or(c.Text(leafParam), s.config.Name)})
	})
}

func (l logs) ofTask(c *Call, w io.Writer) error {
	id, number, follow := c.Path("id"), c.number(attemptParam, 0), c.Flag(followParam)
	var where tier.Location
	err := c.await(c.server.core.WatchTask, id, time.Time{}, func() (done bool, err error) {
		where, err = Read(c, c.server.core, func(core Core) (tier.Location, error) { return core.Locate(id, number) })
		return !follow || where.Path != "" || where.Final, err
	})
	if err != nil || where.Path == "" {
		return err
	}
	stream := cmp.Or(c.Text(streamParam), string(runner.Stdout))
	err = c.withArchive(w, id, where.Attempt, stream, func(w io.Writer) error { return l.ofAttempt(c, w, where) })
	if p, ok := errors.AsType[*Problem](err); ok && p.Status == http.StatusServiceUnavailable {
		return problem(p.Status, "the output is kept on %s, and cannot be read now: %s", where.Path, p.Detail)
	}
	return err
}

func (l logs) ofAttempt(c *Call, w io.Writer, where tier.Location) error {
	// A runner may make a file's name of the id, and we make a URL of it.
	if err := task.CheckName("id", where.Attempt); err != nil {
		return err
	}
	stream, follow := cmp.Or(runner.Stream(c.Text(streamParam)), runner.Stdout), c.Flag(followParam)
	if l.runner != nil && where.Path == c.server.config.Name {
		return l.read(c, w, where.Attempt, stream, follow)
	}
	next, err := c.towardLeaf(where)
	if err != nil {
		return err
	}
	return c.relayFrom(next.child, w, Request{
		Method: http.MethodGet, Path: "/v1/attempts/" + where.Attempt + "/logs",
		Query: url.Values{"path": {next.path}, "stream": {string(stream)}, "follow": {strconv.FormatBool(follow)}},
	})
}

func (l logs) read(c *Call, w io.Writer, attempt string, stream runner.Stream, follow bool) error {
	if follow {
		// Until a core has had the runner adopt a live attempt, the runner may take it for ended.
		if err := c.server.core.DoThen(c, nil, nil); err != nil {
			return err
		}
		// Those above wait only so long for the reply to begin.
		if _, err := w.Write(nil); err != nil {
			return err
		}
	}
	if err := l.runner.Logs(c, attempt, stream, follow, w); err != nil {
		return problem(http.StatusServiceUnavailable, "%s cannot read the output: %v", c.server.config.Name, err)
	}
	return nil
}

func (c *Call) towardLeaf(where tier.Location) (*step, error) {
	_, children, err := c.Family()
	if err != nil {
		return nil, err
	}
	if c.server.isCoordinator() {
		if i := slices.IndexFunc(children, func(child Child) bool { return child.Tier == where.Tier }); i >= 0 {
			return &step{children[i], where.Path}, nil
		}
	} else if next := c.server.stepByFullPath(children, strings.Trim(where.Path, "/")); next != nil {
		return next, nil
	}
	return nil, problem(http.StatusGone, "the output was on %q, which is not below %s any more", clip(where.Path), c.server.config.Name)
}

// relayFrom copies a child's reply, which must begin soon but may go on for ever.
func (c *Call) relayFrom(child Child, w io.Writer, request Request) error {
	beginning, begun := c.budget(c.server.config.Patience * 2)
	defer begun()
	ctx, cancel := context.WithCancelCause(c.Context)
	defer cancel(nil)
	deadline, _ := beginning.Deadline()
	spare := context.AfterFunc(beginning, func() { cancel(context.DeadlineExceeded) })
	response, err := c.server.send(ctx, child, request, deadline)
	spare()
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return relay(w, response.Body)
}
