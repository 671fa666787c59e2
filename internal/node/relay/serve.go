package relay

import (
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/tasktier/tasktier/internal/host/files"
	"github.com/tasktier/tasktier/task"
)

// ServeHTTP answers files.TierPath for a branch's children. The caller has checked their token.
func (r *Relay) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	err := r.serve(w, request)
	if _, refused := errors.AsType[refusal](err); refused {
		http.Error(w, err.Error(), http.StatusUnprocessableEntity)
	} else if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
}

func (r *Relay) serve(w http.ResponseWriter, request *http.Request) error {
	store, route, _ := strings.Cut(strings.TrimPrefix(request.URL.RequestURI(), files.TierPath), "/")
	if task.CheckName("", store) != nil || strings.Contains(request.URL.Path, "/../") {
		return refusal("this is not a route of a file store")
	}
	digest := strings.TrimPrefix(request.URL.Path, files.TierPath+store+"/blobs/")
	if request.Method == http.MethodGet && task.CheckDigest("", digest) == nil {
		// The child checks what it gets, and asks again with suspicion if that is wrong.
		suspect := request.URL.Query().Has("suspect")
		file, err := r.open(request.Context(), store, digest, suspect, suspect)
		if err == nil {
			defer file.Close()
			files.Reply(w, file.File, file.Size)
			return nil
		}
		if _, refused := errors.AsType[refusal](err); refused || errors.Is(err, ErrAway) {
			return err
		}
		// This tier's own disk has failed it, so the file passes through uncached.
	}
	var body io.Reader
	if request.ContentLength != 0 {
		body = request.Body
	}
	reply, err := r.Send(request.Context(), request.Method, store, route, body)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.ContentLength >= 0 {
		files.Reply(w, reply.Body, reply.ContentLength)
	} else if _, err := io.Copy(w, reply.Body); err != nil {
		panic(http.ErrAbortHandler)
	}
	return nil
}
