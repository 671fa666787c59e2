package api

import (
	"net/http"

	"github.com/tasktier/tasktier/internal/host/auth"
	"github.com/tasktier/tasktier/routes"
	"github.com/tasktier/tasktier/task"
)

type queue struct {
	Queue []task.Waiting `json:"queue"`
}

type routeList struct {
	Routes []routes.Route `json:"routes"`
}

// addScheduling adds the routes that show why a coordinator's tasks wait.
func (s *Server) addScheduling(coordinator Loop[Coordinator]) {
	show(s, coordinator, Route{Path: "/v1/queue", ID: "getQueue", Summary: "Show waiting demand by route and shape"},
		func(core Coordinator) queue { return queue{core.Queue()} })
	show(s, coordinator, Route{Path: "/v1/routes", ID: "getRoutes", Summary: "Show the routes in force"},
		func(core Coordinator) routeList { return routeList{core.Routes()} })
	show(s, coordinator, Route{Path: "/v1/locks", ID: "getLocks", Summary: "Show who holds and who waits for locks"},
		Coordinator.Locks)
}

func show[R any](s *Server, coordinator Loop[Coordinator], route Route, read func(Coordinator) R) {
	route.Method, route.Role = http.MethodGet, auth.Read
	Handle(s, route, func(c *Call, _ *None) (R, error) {
		return Read(c, coordinator, func(core Coordinator) (R, error) { return read(core), nil })
	})
}
