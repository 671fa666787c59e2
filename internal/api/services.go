package api

import (
	"net/http"

	"github.com/tasktier/tasktier/internal/host/auth"
	"github.com/tasktier/tasktier/task"
)

type serviceList struct {
	Services []task.ServiceStatus `json:"services"`
	Next     string               `json:"next,omitempty"`
}

type services struct{ coordinator Loop[Coordinator] }

func (s *Server) addServices(coordinator Loop[Coordinator]) {
	const path = "/v1/services/{name}"
	v := services{coordinator}
	Handle(s, Route{
		Method: http.MethodGet, Path: "/v1/services", Role: auth.Read, Params: []Param{limitParam, cursorParam},
		ID: "listServices", Summary: "List services, by name",
	}, v.list)
	Handle(s, Route{
		Method: http.MethodPut, Path: path, Role: auth.Submit, Creates: true,
		ID: "putService", Summary: "Create, scale or roll a service",
	}, v.put)
	Handle(s, Route{
		Method: http.MethodGet, Path: path, Role: auth.Read,
		ID: "getService", Summary: "Show a service and its instances' addresses",
	}, v.get)
	Handle(s, Route{
		Method: http.MethodDelete, Path: path, Role: auth.Submit,
		ID: "deleteService", Summary: "End a service and its instances",
	}, v.remove)
}

func (c *Call) redactService(service task.ServiceStatus) task.ServiceStatus {
	service.Task = c.redact(service.Task, service.Owner)
	return service
}

func (v services) list(c *Call, _ *None) (serviceList, error) {
	// With no limit, a page has as many as fit: callers that know of no pages expect them all.
	filter := task.Filter{Limit: c.number(limitParam, maxPage), Cursor: c.Text(cursorParam)}
	list, err := Read(c, v.coordinator, func(core Coordinator) (list serviceList, _ error) {
		list.Services, list.Next = core.ServicePage(filter)
		return list, nil
	})
	for i := range list.Services {
		list.Services[i] = c.redactService(list.Services[i])
	}
	return list, err
}

func (v services) get(c *Call, _ *None) (task.ServiceStatus, error) {
	name := c.Path("name")
	service, err := Read(c, v.coordinator, func(core Coordinator) (task.ServiceStatus, error) { return core.Service(name) })
	return c.redactService(service), err
}

func (v services) put(c *Call, service *task.Service) (task.ServiceStatus, error) {
	if err := c.nameFromPath(&service.Name); err != nil {
		return task.ServiceStatus{}, err
	}
	if err := service.Validate(); err != nil {
		return task.ServiceStatus{}, err
	}
	var created bool
	status, err := change(c, v.coordinator, func(core Coordinator) (err error) {
		created, err = core.PutService(c.User.Caller(), service)
		return err
	}, func(core Coordinator) (task.ServiceStatus, error) { return core.Service(service.Name) })
	c.Created(created)
	return c.redactService(status), err
}

func (v services) remove(c *Call, _ *None) (task.ServiceStatus, error) {
	name, caller := c.Path("name"), c.User.Caller()
	service, err := change(c, v.coordinator, func(core Coordinator) error {
		return core.DeleteService(caller, name)
	}, func(core Coordinator) (task.ServiceStatus, error) {
		if status, err := core.Service(name); err == nil {
			return status, nil
		}
		// With no instance to wait for, it has gone already.
		return task.ServiceStatus{Name: name, State: task.ServiceStopping}, nil
	})
	return c.redactService(service), err
}
