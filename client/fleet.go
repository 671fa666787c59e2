package client

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/tasktier/tasktier/routes"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// Identity describes the replica that answers.
func (c *Client) Identity(ctx context.Context) (tier.Identity, error) {
	return get[tier.Identity](ctx, c, "status")
}

// Ready returns nil once the daemon can take a task, or an error when the client's patience runs out.
func (c *Client) Ready(ctx context.Context) error {
	return c.persist(ctx, func(base string) (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, replyTimeout)
		defer cancel()
		reply, err := c.send(ctx, base, request{method: http.MethodGet, path: "/readyz"}, nil)
		if err != nil {
			return false, err
		}
		return false, reply.Body.Close()
	})
}

// Tree returns the daemon and depth levels below it, or all of them if depth is 0.
func (c *Client) Tree(ctx context.Context, depth int) (tier.Tree, error) {
	return call[tier.Tree](ctx, c, request{method: http.MethodGet, path: path("tree"), query: query("depth", positive(depth))})
}

// Drain stops placement at and below a path such as "prod/az-a". With evict it also preempts what runs there.
func (c *Client) Drain(ctx context.Context, at string, evict bool) error {
	return c.do(ctx, request{method: http.MethodPost, path: path("drain"), query: query("path", at, "evict", strconv.FormatBool(evict))})
}

// Resume undoes Drain.
func (c *Client) Resume(ctx context.Context, at string) error {
	return c.do(ctx, request{method: http.MethodDelete, path: path("drain"), query: query("path", at)})
}

// Pool returns the pool of the branch at a path, or with no path that of the daemon itself.
func (c *Client) Pool(ctx context.Context, at string) (tier.Pool, error) {
	return call[tier.Pool](ctx, c, request{method: http.MethodGet, path: path("pool"), query: query("path", at)})
}

// Grow asks the pool at a path for more nodes.
func (c *Client) Grow(ctx context.Context, at string, by tier.Resize) (tier.Grant, error) {
	return c.resize(ctx, "grow", at, by)
}

// Shrink asks the pool at a path to drain and stop nodes.
func (c *Client) Shrink(ctx context.Context, at string, by tier.Resize) (tier.Grant, error) {
	return c.resize(ctx, "shrink", at, by)
}

func (c *Client) resize(ctx context.Context, way, at string, by tier.Resize) (tier.Grant, error) {
	by.ID = orNewID(by.ID, way)
	return call[tier.Grant](ctx, c, request{method: http.MethodPost, path: path("pool", way), query: query("path", at), body: by})
}

// Replicas lists the daemon's Raft group.
func (c *Client) Replicas(ctx context.Context) ([]tier.Replica, error) {
	reply, err := get[struct{ Replicas []tier.Replica }](ctx, c, "replicas")
	return reply.Replicas, err
}

// AddReplica makes the running daemon at url a member of the group.
func (c *Client) AddReplica(ctx context.Context, url string) error {
	body := struct {
		URL string `json:"url"`
	}{url}
	return c.do(ctx, request{method: http.MethodPost, path: path("replicas"), body: body})
}

// RemoveReplica takes a member out of the group.
func (c *Client) RemoveReplica(ctx context.Context, id string) error {
	return c.do(ctx, request{method: http.MethodDelete, path: path("replicas", id), removes: true})
}

// Backup copies a backup of the daemon's records to w. After an error, discard what was written.
func (c *Client) Backup(ctx context.Context, w io.Writer) error {
	return c.persist(ctx, func(base string) (bool, error) {
		reply, err := c.send(ctx, base, request{method: http.MethodGet, path: path("backup")}, nil)
		if err != nil {
			return false, err
		}
		defer reply.Body.Close()
		// A second backup would differ from the first, so a broken one cannot be resumed.
		if _, err := io.Copy(w, reply.Body); err != nil {
			return false, final{fmt.Errorf("the backup is not whole: %w", err)}
		}
		return false, nil
	})
}

// SQL runs a read-only query. Numbers in the rows are json.Number, so that none is rounded.
func (c *Client) SQL(ctx context.Context, statement string) (tier.Table, error) {
	body := struct {
		Query string `json:"query"`
	}{statement}
	return call[tier.Table](ctx, c, request{method: http.MethodPost, path: path("sql"), body: body})
}

// Queue returns what waits at a coordinator, by route and shape.
func (c *Client) Queue(ctx context.Context) ([]task.Waiting, error) {
	reply, err := get[struct{ Queue []task.Waiting }](ctx, c, "queue")
	return reply.Queue, err
}

// Routes returns a coordinator's routes.
func (c *Client) Routes(ctx context.Context) ([]routes.Route, error) {
	reply, err := get[struct{ Routes []routes.Route }](ctx, c, "routes")
	return reply.Routes, err
}

// Locks returns who holds a coordinator's locks, and who waits for them.
func (c *Client) Locks(ctx context.Context) (task.Locks, error) {
	return get[task.Locks](ctx, c, "locks")
}
