package api

import (
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// writeChunk is how much a client must take within one deadline.
const writeChunk = 256 << 10

// lenient is as encoding/json, except that a nil list is written as [] and never as null.
var lenient = json.JoinOptions(jsonv1.DefaultOptionsV1(), json.FormatNilSliceAsNull(false), jsontext.EscapeForHTML(false))

func (c *Call) begin(status int, contentType string) {
	header := c.w.Header()
	if contentType != "" {
		header.Set("Content-Type", contentType)
	}
	// Replies hold users' text, which a browser must never take for a page.
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")
	c.status = status
	c.w.WriteHeader(status)
}

func (c *Call) writeJSON(status int, contentType string, value any) error {
	encoded, err := json.Marshal(value, lenient)
	if err != nil {
		return err
	}
	encoded = append(encoded, '\n')
	c.w.Header().Set("Content-Length", strconv.Itoa(len(encoded)))
	c.begin(status, contentType)
	return c.write(encoded, c.server.config.Patience*2)
}

func (c *Call) write(p []byte, patience time.Duration) error {
	for chunk := range slices.Chunk(p, writeChunk) {
		c.allowWrite(patience)
		if _, err := c.w.Write(chunk); err != nil {
			return err
		}
	}
	return nil
}

func (c *Call) allowWrite(patience time.Duration) {
	// This fails only on a closed connection, and then so does the write.
	_ = http.NewResponseController(c.w).SetWriteDeadline(time.Now().Add(patience))
}

// stream is a reply that begins with its first write, even an empty one.
type stream struct {
	call        *Call
	status      int
	contentType string
}

func (s *stream) Write(p []byte) (int, error) {
	if s.call.status == 0 {
		s.call.begin(s.status, s.contentType)
	}
	// The reader may be a person at a pager.
	patience := s.call.server.config.Patience * 20
	if err := s.call.write(p, patience); err != nil {
		return 0, err
	}
	s.call.allowWrite(patience)
	return len(p), http.NewResponseController(s.call.w).Flush()
}
