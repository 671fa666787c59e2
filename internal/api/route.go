package api

import (
	"fmt"
	"io"
	"net/http"
	"reflect"
	"runtime/debug"

	"github.com/go-json-experiment/json"

	"github.com/tasktier/tasktier/internal/host/auth"
)

// Route describes one operation, both to the router and to the OpenAPI document.
type Route struct {
	Method, Path string
	// ID and Summary are for the document. A route with no ID is left out of it.
	ID, Summary string
	Role        auth.Role
	// Params are those of the query. Any other is refused.
	Params []Param
	// Local routes are answered by the replica that is asked. The rest go to its leader.
	Local bool
	// Creates says that the handler may call Created.
	Creates bool
	// OptionalBody takes an empty body as an empty object.
	OptionalBody bool
	// Long routes may last for minutes, so their calls count against the user's part of the calls that
	// wait. A call with wait or follow does so on any route.
	Long bool

	// rawBody leaves the body, of any size, for the handler to read.
	rawBody bool
	// anyQuery leaves the query to the handler.
	anyQuery bool
	// upgrade says that the handler may take over the connection.
	upgrade bool
	// batches has the partitions of its body decoded into Call.batches.
	batches bool
	body    reflect.Type
	// socket says that the reply is a WebSocket.
	socket bool
}

// audited reports whether calls are logged: all that change something or need an admin.
func (r *Route) audited() bool {
	return r.ID != "" && r.Role >= auth.Submit
}

// None stands for the body of a request that has none, or of a reply that is 204.
type None struct{}

// Handle adds a route that takes a B and gives an R, in JSON. The handler's errors become problems
// as problemOf says.
func Handle[B, R any](s *Server, route Route, handler func(*Call, *B) (R, error)) {
	body, reply := reflect.TypeFor[B](), reflect.TypeFor[R]()
	route.body = body
	s.document.addJSON(route, body, reply)
	s.router.Method(route.Method, route.Path, s.serve(route, func(c *Call) error {
		in := new(B)
		if body != noneType && (len(c.body) > 0 || !route.OptionalBody) {
			var options []json.Options
			if route.batches {
				options = append(options, c.batching())
			}
			if err := decode(c.body, in, options...); err != nil {
				return err
			}
		}
		c.body = nil // A wait may be long, and the body large.
		out, err := handler(c, in)
		switch {
		case err != nil:
			return err
		case reply == noneType:
			c.begin(http.StatusNoContent, "")
			return nil
		}
		return c.writeJSON(c.success, "application/json", &out)
	}))
}

var noneType = reflect.TypeFor[None]()

// Stream adds a route whose reply is bytes, each write of which is sent at once. An error after the
// first write cuts the connection, so that no client takes a part for the whole.
func (s *Server) Stream(route Route, contentType string, handler func(*Call, io.Writer) error) {
	s.document.addStream(route, contentType)
	s.router.Method(route.Method, route.Path, s.serve(route, func(c *Call) error {
		defer c.endWithServer()()
		out := &stream{call: c, status: http.StatusOK, contentType: contentType}
		if err := handler(c, out); err != nil {
			return err
		}
		_, err := out.Write(nil)
		return err
	}))
}

// Mount adds a plain handler, such as one that serves files, for GET on a chi pattern. It is
// answered by the replica that is asked, and is not in the document.
func (s *Server) Mount(pattern string, role auth.Role, handler http.Handler) {
	s.router.Get(pattern, s.serve(Route{Role: role, Local: true, anyQuery: true}, func(c *Call) error {
		c.allowWrite(s.config.Patience * 2)
		handler.ServeHTTP(c.w, c.r)
		return nil
	}))
}

// serve wraps a handler in all that routes have in common.
func (s *Server) serve(route Route, handler func(*Call) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c := &Call{Context: r.Context(), server: s, route: &route, w: w, r: r, success: http.StatusOK}
		defer c.leave()
		err := c.run(handler)
		begun := c.status != 0
		if err != nil && !begun {
			c.fail(err)
		}
		c.audit(c.status)
		if err != nil && begun {
			panic(http.ErrAbortHandler)
		}
		// What ends the reply is written after we return, maybe long after the last write.
		if !c.hijackable {
			c.allowWrite(s.config.Patience * 2)
		}
	}
}

func (c *Call) run(handler func(*Call) error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	for _, step := range []func() error{c.authorize, c.readQuery, c.admit, c.readBody} {
		if err := step(); err != nil {
			return err
		}
	}
	if !c.route.Local && !c.server.core.Leading() {
		if forwarded, err := c.toLeader(); forwarded || err != nil {
			return err
		}
	}
	return handler(c)
}
