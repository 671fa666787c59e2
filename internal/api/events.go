package api

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/tasktier/tasktier/internal/core/coordinator/events"
	"github.com/tasktier/tasktier/internal/host/auth"
	"github.com/tasktier/tasktier/task"
)

const (
	lastEventHeader = "Last-Event-ID"
	// eventPause follows each read, so that a busy coordinator is not asked by every reader in every turn.
	eventPause = 10 * time.Millisecond
	// A quiet stream repeats its cursor this often. That shows it alive, and moves the cursor past what
	// its filter left out.
	eventKeepAlive = 5 * time.Second
)

var (
	eventCursorParam = TextParam("cursor", "The id of the last event that was read. With none, it starts now. One that is too old gets 410.")
	eventJobParam    = TextParam("job", "Only those of this job and its tasks.")
)

func (s *Server) addEvents(coordinator Loop[Coordinator]) {
	s.Stream(Route{
		Method: http.MethodGet, Path: "/v1/events", Role: auth.Read, Long: true, Params: []Param{eventCursorParam, eventJobParam, ownerParam},
		ID: "getEvents", Summary: "Follow the changes of state of tasks, jobs and services, as server-sent events",
	}, "text/event-stream", func(c *Call, w io.Writer) error { return streamEvents(c, coordinator, w) })
}

// streamEvents holds one page at a time, and writes it off the loop. So a slow reader only falls behind.
func streamEvents(c *Call, coordinator Loop[Coordinator], w io.Writer) error {
	// A browser reconnects to the same URL, with the newer cursor in the header.
	filter := task.EventFilter{Cursor: cmp.Or(c.r.Header.Get(lastEventHeader), c.Text(eventCursorParam)), Job: c.Text(eventJobParam), Owner: c.Text(ownerParam)}
	changed, cancel := coordinator.WatchTask(events.Topic)
	defer cancel()
	keepAlive := time.NewTicker(eventKeepAlive)
	defer keepAlive.Stop()
	for begun, tellCursor := false, true; ; begun = true {
		page, err := Read(c, coordinator, func(core Coordinator) (events.Page, error) { return core.Events(filter) })
		if err != nil && !begun {
			return err
		}
		// The reader hears why the stream ended when it asks again.
		if err != nil || c.authorize() != nil {
			return nil //nolint:nilerr // As above.
		}
		if err := writeEvents(w, page, tellCursor); err != nil {
			return err
		}
		if filter.Cursor, tellCursor = page.Cursor, false; page.More {
			continue
		}
		time.Sleep(eventPause)
		select {
		case <-changed:
		case <-keepAlive.C:
			tellCursor = true
		case <-c.Done():
			return nil
		}
	}
}

func writeEvents(w io.Writer, page events.Page, tellCursor bool) error {
	var text []byte
	if tellCursor {
		text = fmt.Appendf(text, "id: %s\n\n", page.Start)
	}
	for _, event := range page.Events {
		data, err := json.Marshal(event)
		if err != nil {
			return err
		}
		text = fmt.Appendf(text, "id: %s\ndata: %s\n\n", event.Cursor, data)
	}
	if len(text) == 0 {
		return nil
	}
	_, err := w.Write(text)
	return err
}
