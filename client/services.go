package client

import (
	"context"
	"net/http"

	"github.com/tasktier/tasktier/task"
)

// PutService creates a service, or scales or rolls the one of that name.
func (c *Client) PutService(ctx context.Context, service task.Service) (task.ServiceStatus, error) {
	if err := service.Validate(); err != nil {
		return task.ServiceStatus{}, err
	}
	return call[task.ServiceStatus](ctx, c, request{method: http.MethodPut, path: path("services", service.Name), body: service})
}

// Service returns a service and its instances.
func (c *Client) Service(ctx context.Context, name string) (task.ServiceStatus, error) {
	return get[task.ServiceStatus](ctx, c, "services", name)
}

// Services returns every service.
func (c *Client) Services(ctx context.Context) ([]task.ServiceStatus, error) {
	all := []task.ServiceStatus{}
	for cursor := ""; ; {
		page, err := call[struct {
			Services []task.ServiceStatus
			Next     string
		}](ctx, c, request{method: http.MethodGet, path: path("services"), query: query("cursor", cursor)})
		if err != nil {
			return nil, err
		}
		if all, cursor = append(all, page.Services...), page.Next; cursor == "" {
			return all, nil
		}
	}
}

// DeleteService orders a service's instances ended. It is listed until they have.
func (c *Client) DeleteService(ctx context.Context, name string) error {
	return c.do(ctx, request{method: http.MethodDelete, path: path("services", name), removes: true})
}
