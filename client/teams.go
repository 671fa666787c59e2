package client

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/tasktier/tasktier/task"
)

// Teams returns a coordinator's teams, by name.
func (c *Client) Teams(ctx context.Context) ([]task.Team, error) {
	reply, err := get[struct{ Teams []task.Team }](ctx, c, "teams")
	return reply.Teams, err
}

// Usage returns what attempts have held. Of the query's times, only the dates count.
func (c *Client) Usage(ctx context.Context, q task.UsageQuery) ([]task.Usage, error) {
	date := func(t time.Time) string {
		if t.IsZero() {
			return ""
		}
		return t.Format(time.DateOnly)
	}
	reply, err := call[struct{ Usage []task.Usage }](ctx, c, request{
		method: http.MethodGet, path: path("usage"), query: query("from", date(q.From), "to", date(q.To), "by", strings.Join(q.By, ",")),
	})
	return reply.Usage, err
}
