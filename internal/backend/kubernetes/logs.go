package kubernetes

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"regexp"

	"github.com/tasktier/tasktier/internal/backend/managed"
)

// A kubelet sends its status before it reads a log. If the reading fails, it appends the error, with no
// newline, and ends the reply as if all were well. These patterns match how such a complaint begins.
const (
	readComplaint = `unable to retrieve container logs for [\w-]+://|` +
		`failed to (try resolving symlinks in path|open log file|read log file|seek \d+ in log file) "/[^"]*/` + containerName + `/[^"]*": `
	// Only a follower meets these. A task may say the same, so it takes a plain read to tell whose they were.
	followComplaint = `rpc error: code = \w+ desc = |failed to create fsnotify watcher: |failed to (watch directory|reset seek in log file) "/`
	// goneComplaint matches those which say that there is no more to read, now or later.
	goneComplaint = `^unable to retrieve|no such file or directory$`
	// complaintBytes is more than any of them takes.
	complaintBytes = 2 << 10
)

// Open gives both streams as stdout, since that is how Kubernetes serves them.
func (m *Manager) Open(ctx context.Context, u managed.Unit, file string, follow bool) (io.ReadCloser, error) {
	if file != "stdout" || u.StartedAt.IsZero() {
		return nil, fs.ErrNotExist
	}
	body, err := m.send(ctx, http.MethodGet, fmt.Sprintf("%s/log?container=%s&follow=%t", m.podPath(u.Name), containerName, follow), nil)
	if code := statusOf(err); code == http.StatusNotFound || code == http.StatusBadRequest {
		return nil, fs.ErrNotExist
	} else if err != nil {
		return nil, err
	}
	return &podLog{ReadCloser: body, follow: follow}, nil
}

// podLog is a log without the kubelet's complaint. It holds back the end of an unfinished line until it knows whose that is.
type podLog struct {
	io.ReadCloser
	follow bool
	// unread begins with ready bytes that are known to be the task's.
	unread []byte
	ready  int
	err    error
}

func (l *podLog) Read(p []byte) (n int, err error) {
	for l.ready == 0 && l.err == nil && len(p) > 0 {
		n, l.err = l.ReadCloser.Read(p)
		l.unread = append(l.unread, p[:n]...)
		l.ready = max(bytes.LastIndexByte(l.unread, '\n')+1, len(l.unread)-complaintBytes)
		if errors.Is(l.err, io.EOF) && l.ready < len(l.unread) {
			n, l.err = l.ending(l.unread[l.ready:])
			l.ready += n
		}
	}
	if l.ready == 0 {
		return 0, l.err
	}
	n = copy(p, l.unread[:l.ready])
	l.unread, l.ready = l.unread[n:], l.ready-n
	return n, nil
}

// ending returns how much of a log's unfinished last line is the task's, and io.EOF unless the log broke off.
func (l *podLog) ending(line []byte) (int, error) {
	pattern := readComplaint
	if l.follow {
		pattern += "|" + followComplaint
	}
	at := regexp.MustCompile(pattern).FindIndex(line)
	switch {
	case at == nil:
		return len(line), io.EOF
	case !l.follow && regexp.MustCompile(goneComplaint).Match(line[at[0]:]):
		return at[0], io.EOF
	}
	return at[0], fmt.Errorf("the kubelet says: %s", line[at[0]:])
}
