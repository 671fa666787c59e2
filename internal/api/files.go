package api

import (
	"archive/tar"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/tasktier/tasktier/internal/host/auth"
	"github.com/tasktier/tasktier/internal/host/files"
	"github.com/tasktier/tasktier/task"
)

// storedFile answers the PUT of a file.
type storedFile struct {
	Digest string `json:"digest"`
}

// AddFiles adds a coordinator's routes for files and outputs, and has its logs fall back on the archive.
func (s *Server) AddFiles(service *files.Service) {
	s.files = service
	const path = "/v1/files/{digest}"
	Handle(s, Route{
		Method: http.MethodPut, Path: path, Role: auth.Submit, Creates: true, Long: true, rawBody: true,
		ID: "putFile", Summary: "Store a file for your team, from raw bytes that have this digest",
	}, func(c *Call, _ *None) (storedFile, error) {
		digest := c.Path("digest")
		if err := task.CheckDigest("digest", digest); err != nil {
			return storedFile{}, err
		}
		defer c.endWithServer()()
		created, err := service.Put(c, c.User.Caller(), digest, c.r.ContentLength, c.r.Body)
		c.Created(created)
		return storedFile{digest}, err
	})
	s.Stream(Route{
		Method: http.MethodHead, Path: path, Role: auth.Read, ID: "hasFile", Summary: "Ask whether your team has a file, and its size",
	}, bytesType, func(c *Call, _ io.Writer) error {
		if err := task.CheckDigest("digest", c.Path("digest")); err != nil {
			return err
		}
		size, err := service.Size(c, c.User.Caller(), c.Path("digest"))
		if err == nil {
			c.w.Header().Set("Content-Length", strconv.FormatInt(size, 10))
		}
		return err
	})
	s.Stream(Route{
		Method: http.MethodGet, Path: path, Role: auth.Read, Long: true, ID: "getFile", Summary: "Read a file of your team's",
	}, bytesType, func(c *Call, w io.Writer) error { return c.sendFile(w, c.Path("digest")) })
	s.Stream(Route{
		Method: http.MethodGet, Path: "/v1/tasks/{id}/outputs", Role: auth.Read, Long: true,
		ID: "getOutputs", Summary: "Read the outputs of a finished task of your team's, as a tar",
	}, "application/x-tar", sendOutputs)
}

func (c *Call) sendFile(w io.Writer, digest string) error {
	if err := task.CheckDigest("digest", digest); err != nil {
		return err
	}
	file, size, err := c.server.files.Open(c, c.User.Caller(), digest)
	if err != nil {
		return err
	}
	defer file.Close()
	c.w.Header().Set("Content-Length", strconv.FormatInt(size, 10))
	if _, err := w.Write(nil); err != nil {
		return err
	}
	_, err = files.Copy(w, io.LimitReader(file, size))
	return err
}

func sendOutputs(c *Call, w io.Writer) error {
	status, err := Read(c, c.server.core, func(core Core) (task.Status, error) { return core.Status(c.Path("id")) })
	switch caller := c.User.Caller(); {
	case err != nil:
		return err
	case !caller.Admin && caller.Name != status.Owner && caller.Team != status.Team:
		return problem(http.StatusForbidden, "the outputs of %q belong to the team %s", status.ID, status.Team)
	case len(status.Spec.Outputs) == 0:
		return problem(http.StatusNotFound, "the task %q has no outputs, since its spec asks for none", status.ID)
	case !status.State.Final():
		return problem(http.StatusConflict, "the task %q is %s; its outputs are stored when it ends", status.ID, status.State)
	case status.Reason == task.ReasonOutputFailed:
		return problem(http.StatusNotFound, "the task %q: %s", status.ID, status.Message)
	case status.Outputs == nil:
		return tar.NewWriter(w).Close()
	}
	c.User.Team = status.Team // Its owner may have changed teams since.
	return c.sendFile(w, status.Outputs.Digest)
}

// RelayFiles lets a branch's children reach the file stores above it.
func (s *Server) RelayFiles(relay http.Handler) {
	s.router.Handle(files.TierPath+"*", s.serve(Route{Role: auth.Admin, Local: true, Long: true, anyQuery: true, rawBody: true}, func(c *Call) error {
		defer c.endWithServer()()
		c.status = http.StatusOK // The relay makes the whole reply, so a panic can only cut it short.
		relay.ServeHTTP(c.w, c.r.WithContext(c))
		return nil
	}))
}

// unhurried is a body of any size, which may take as long as it likes while it keeps coming.
type unhurried struct {
	io.ReadCloser
	call  *Call
	ended bool
}

func (b *unhurried) Read(p []byte) (int, error) {
	// At the end the server lifts the deadline, and a new one would end the request.
	if !b.ended {
		_ = http.NewResponseController(b.call.w).SetReadDeadline(time.Now().Add(b.call.server.config.Patience * 4))
	}
	n, err := b.ReadCloser.Read(p)
	b.ended = b.ended || errors.Is(err, io.EOF)
	return n, err
}

// withArchive has live copy an attempt's log from its node. If that gives nothing, the archive is tried.
func (c *Call) withArchive(w io.Writer, id, attempt, stream string, live func(io.Writer) error) error {
	if c.server.files == nil {
		return live(w)
	}
	counted := &countingWriter{Writer: w}
	err := live(counted)
	if counted.bytes > 0 || c.Err() != nil {
		return err
	}
	if found, archiveErr := c.server.files.Log(c, id, attempt, stream, err != nil, w); found {
		return archiveErr
	}
	return err
}

type countingWriter struct {
	io.Writer
	bytes int
}

func (w *countingWriter) Write(p []byte) (int, error) {
	w.bytes += len(p)
	return w.Writer.Write(p)
}
