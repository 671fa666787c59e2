package client

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/tasktier/tasktier/task"
)

// EventCursor returns the cursor of this moment. To miss nothing, take it, list, and then read Events from it.
func (c *Client) EventCursor(ctx context.Context) (string, error) {
	var filter task.EventFilter
	err := c.persist(ctx, func(base string) (bool, error) {
		return false, c.readEvents(ctx, base, &filter, func(*task.Event) (bool, error) { return false, nil })
	})
	return filter.Cursor, err
}

// Events passes each event to visit, until that returns an error or ctx ends. If the connection
// breaks it resumes, and misses no final state. If it has fallen too far behind for that, the error
// matches task.ErrExpired.
func (c *Client) Events(ctx context.Context, filter task.EventFilter, visit func(task.Event) error) error {
	return c.persist(ctx, func(base string) (progress bool, err error) {
		err = c.readEvents(ctx, base, &filter, func(event *task.Event) (bool, error) {
			if progress = true; event == nil {
				return true, nil
			}
			return true, visit(*event)
		})
		return progress, err
	})
}

// readEvents reads one stream, and keeps the filter's cursor up to date. Take is given nil for a cursor
// that came alone.
func (c *Client) readEvents(ctx context.Context, base string, filter *task.EventFilter, take func(*task.Event) (goOn bool, err error)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// A daemon that is alive sends something every few seconds.
	silence := time.AfterFunc(replyTimeout, cancel)
	defer silence.Stop()
	r := request{method: http.MethodGet, path: path("events"), query: query("cursor", filter.Cursor, "job", filter.Job, "owner", filter.Owner)}
	reply, err := c.send(ctx, base, r, nil)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	var id, data string
	for lines := bufio.NewReader(reply.Body); ; {
		line, err := lines.ReadString('\n')
		if err != nil {
			return fmt.Errorf("the stream of events ended: %w", err)
		}
		switch field, value, _ := strings.Cut(strings.TrimSpace(line), ": "); field {
		case "id":
			id = value
		case "data":
			data = value
		case "":
			var event *task.Event
			if data != "" {
				event = &task.Event{Cursor: id}
				if err := json.Unmarshal([]byte(data), event); err != nil {
					return final{fmt.Errorf("an event is not Tasktier's, so check the URL: %w", err)}
				}
			}
			filter.Cursor, data = id, ""
			silence.Stop()
			if goOn, err := take(event); err != nil {
				return final{err}
			} else if !goOn {
				return nil
			}
			silence.Reset(replyTimeout)
		}
	}
}
