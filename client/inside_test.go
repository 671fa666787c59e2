package client

import (
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/tasktier/tasktier/internal/runner/console"
)

func TestKeysTypedAheadDoNotOvertakeTheTerminalsSize(t *testing.T) {
	c := connect(t, Config{URLs: []string{serve(t, func(w http.ResponseWriter, r *http.Request) {
		ws, err := websocket.Accept(w, r, nil)
		if err != nil {
			return
		}
		last := console.Control{Done: true}
		if _, first, _ := ws.Read(r.Context()); strings.TrimSpace(string(first)) != `{"rows":30,"cols":100}` {
			last.Error = "the first message was " + string(first)
		}
		_ = wsjson.Write(r.Context(), ws, last)
		for err == nil {
			_, _, err = ws.Read(r.Context())
		}
	})}})
	for range 20 {
		sizes := make(chan TerminalSize, 1)
		sizes <- TerminalSize{Rows: 30, Cols: 100}
		if err := c.Feed(t.Context(), "shell", strings.NewReader("stty size\r"), sizes); err != nil {
			t.Fatal(err)
		}
	}
}
