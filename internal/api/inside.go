package api

import (
	"cmp"
	"errors"
	"io"
	"log/slog"
	"maps"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/tasktier/tasktier/internal/host/auth"
	"github.com/tasktier/tasktier/internal/runner"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

var (
	commandParam = Param{
		name: "command", about: "The program, and then once more for each argument.",
		schema: &huma.Schema{Type: huma.TypeArray, Items: &huma.Schema{Type: huma.TypeString}},
	}
	stdinParam = FlagParam("stdin", "Give the command what the caller sends.")
	ttyParam   = FlagParam("tty", "Give the command a terminal.")
	termParam  = TextParam("term", "TERM, with a terminal; xterm by default.")
	rowsParam  = numberParam("rows", "The terminal's height at first.", 0)
	colsParam  = numberParam("cols", "The terminal's width at first.", 0)
	fileParam  = TextParam("path", "A path below the task's directory; all of it by default.")
	// wayParam is leafParam by another name, since path is taken.
	wayParam = TextParam("leaf", "The whole path from this tier master to the leaf.")
)

// inside lets owners into their tasks. Its runner is nil unless this daemon is a node.
type inside struct{ runner runner.Inside }

func (s *Server) addInside(leaf runner.Runner) {
	var in inside
	in.runner, _ = leaf.(runner.Inside)
	// Each route has a twin by attempt, as logs do, for the daemons above.
	both := func(route Route, add func(Route)) {
		twin, last := route, route.Path
		route.Method, route.Role, route.Path = http.MethodGet, auth.Submit, "/v1/tasks/{id}/"+last
		route.Summary += "; for its owner and admins"
		add(route)
		if !s.isCoordinator() {
			twin.Method, twin.Role, twin.Path, twin.ID = route.Method, route.Role, "/v1/attempts/{id}/"+last, route.ID+"ByAttempt"
			twin.Summary, twin.Params = twin.Summary+", by its attempt and leaf", append(slices.Clip(twin.Params), wayParam)
			add(twin)
		}
	}
	both(Route{
		Path: "exec", Params: []Param{commandParam, stdinParam, ttyParam, termParam, rowsParam, colsParam},
		ID: "execInTask", Summary: "Run a command inside a running task, over a WebSocket",
	}, func(route Route) { s.socket(route, in.exec) })
	both(Route{Path: "stdin", ID: "feedTask", Summary: "Send a running task its standard input, over a WebSocket"},
		func(route Route) { s.socket(route, in.stdin) })
	both(Route{Path: "files", Params: []Param{fileParam, attemptParam}, Long: true, ID: "getTaskFiles", Summary: "Copy from a task's directory, as a tar"},
		func(route Route) { s.Stream(route, "application/x-tar", in.files) })
	both(Route{Path: "listing", Params: []Param{fileParam, attemptParam}, ID: "listTaskFiles", Summary: "List a folder of a task's directory"},
		func(route Route) { Handle(s, route, in.listing) })
}

// way is where an attempt is: here, or beyond a child, which request asks for it.
type way struct {
	attempt string
	child   *Child
	request Request
}

// find checks that the caller may enter the task that the call names.
func (in inside) find(c *Call) (w way, err error) {
	id, admin := c.Path("id"), c.User.Role == auth.Admin
	where := tier.Location{Attempt: id, Path: c.Text(wayParam)}
	if !admin || where.Path == "" {
		if where, err = Read(c, c.server.core, func(core Core) (tier.Location, error) { return core.Locate(id, c.number(attemptParam, 0)) }); err != nil {
			return w, err
		}
		switch {
		case !admin && where.User != c.User.Name:
			return w, problem(http.StatusForbidden, "only its owner or an admin may enter the task %q", id)
		case where.Path == "" && where.Final:
			return w, problem(http.StatusGone, "the task %q ended before it reached a node", id)
		case where.Path == "":
			return w, problem(http.StatusConflict, "the task %q has not started yet", id)
		}
	}
	if err := task.CheckName("id", where.Attempt); err != nil {
		return w, err
	}
	c.note(slog.String("attempt", where.Attempt), slog.String("node", where.Path))
	if config := &c.server.config; where.Path == config.Name && !c.server.isCoordinator() {
		if in.runner == nil {
			return w, problem(http.StatusConflict, "%s is a %s tier, and only a task on a node can be entered", config.Name, config.Kind)
		}
		// Until a core has had the runner adopt a live attempt, the runner may take it for ended.
		return way{attempt: where.Attempt}, c.server.core.DoThen(c, nil, nil)
	}
	next, err := c.towardLeaf(where)
	if err != nil {
		return w, err
	}
	query := url.Values{}
	maps.Copy(query, c.query)
	query.Del(attemptParam.name)
	query.Set(wayParam.name, next.path)
	last := c.route.Path[strings.LastIndexByte(c.route.Path, '/'):]
	return way{child: &next.child, request: Request{Method: http.MethodGet, Path: "/v1/attempts/" + where.Attempt + last, Query: query}}, nil
}

// explain words an error of the runner, or of the child that was asked.
func (w way) explain(err error) error {
	p := problemOf(err)
	switch {
	case err == nil:
		return nil
	case w.child != nil && p != nil && p.Status == http.StatusNotFound && strings.Contains(p.Detail, "has no route"):
		return problem(http.StatusConflict, "%s is too old to let anyone into a task; upgrade it", w.child.label())
	case w.child != nil || p != nil:
		return err
	case errors.Is(err, runner.ErrEnded):
		return problem(http.StatusGone, "%v", err)
	}
	return problem(http.StatusConflict, "the task cannot be entered: %v", err)
}

func (in inside) exec(c *Call) error {
	command := runner.Command{
		Args: c.query[commandParam.name], Stdin: c.Flag(stdinParam), TTY: c.Flag(ttyParam), Term: c.Text(termParam),
		Rows: uint16(min(c.number(rowsParam, 0), math.MaxUint16)), Cols: uint16(min(c.number(colsParam, 0), math.MaxUint16)),
	}
	if len(command.Args) == 0 || command.Args[0] == "" {
		return invalid("command", "must name a program")
	}
	return in.converse(c, func(attempt string) (runner.Session, error) { return in.runner.Exec(c, attempt, command) })
}

func (in inside) stdin(c *Call) error {
	return in.converse(c, func(attempt string) (runner.Session, error) { return in.runner.Input(c, attempt) })
}

func (in inside) converse(c *Call, open func(attempt string) (runner.Session, error)) error {
	w, err := in.find(c)
	if err != nil {
		return err
	}
	if err := c.requireSocket(); err != nil {
		return err
	}
	if w.child != nil {
		return w.explain(c.tunnelTo(*w.child, w.request))
	}
	session, err := open(w.attempt)
	if err != nil {
		return w.explain(err)
	}
	defer session.Close()
	return c.serveSession(session)
}

func (in inside) files(c *Call, out io.Writer) error {
	w, err := in.find(c)
	if err != nil {
		return err
	}
	if w.child != nil {
		return w.explain(c.relayFrom(*w.child, out, w.request))
	}
	return w.explain(in.runner.Pack(w.attempt, cmp.Or(c.Text(fileParam), "."), out))
}

func (in inside) listing(c *Call, _ *None) (listing task.Listing, err error) {
	w, err := in.find(c)
	if err != nil {
		return listing, err
	}
	if w.child != nil {
		listing, err = pass[task.Listing](c, *w.child, w.request)
	} else {
		listing, err = in.runner.List(w.attempt, cmp.Or(c.Text(fileParam), "."))
	}
	return listing, w.explain(err)
}
