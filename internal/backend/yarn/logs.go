package yarn

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strconv"
	"strings"

	"github.com/tasktier/tasktier/internal/backend/managed"
	"github.com/tasktier/tasktier/internal/backend/script"
	"github.com/tasktier/tasktier/task"
)

// split takes apart an address such as http://host:8042/node/containerlogs/CONTAINER/USER.
func split(address string) (node, container string) {
	node, rest, _ := strings.Cut(address, "/node/containerlogs/")
	container, _, _ = strings.Cut(rest, "/")
	return node, container
}

// Outcome fetches the result, which the script leaves among the container's logs.
func (m *Manager) Outcome(ctx context.Context, u managed.Unit) (managed.Ending, error) {
	if u.State == managed.Absent {
		return script.Outcome(ctx, m, u) // the NodeManager may remember what the ResourceManager does not
	}
	if strings.HasPrefix(u.Address, viaMaster) && (u.Ending.Reason == task.ReasonTerminated || u.Ending.Reason == task.ReasonPreempted) {
		_, err := m.locate(ctx, u)
		u.Ending.Withdrawn = u.Ending.Withdrawn || errors.Is(err, fs.ErrNotExist)
	}
	return script.WithResult(ctx, m, u)
}

// errLogsGone is not fs.ErrNotExist, which would mean that the task wrote nothing.
var errLogsGone = errors.New("its NodeManager no longer has its logs; with log aggregation, set yarn.log.server.web-service.url on the NodeManagers")

// Open tells a file that was never written from logs that are gone, by one that YARN writes for every container.
func (m *Manager) Open(ctx context.Context, u managed.Unit, file string, _ bool) (io.ReadCloser, error) {
	address, err := m.locate(ctx, u)
	if err != nil {
		return nil, err
	}
	log, err := m.fetch(ctx, address, file)
	if !errors.Is(err, fs.ErrNotExist) || u.State != managed.Ended || u.StartedAt.IsZero() {
		return log, err
	}
	witness, err := m.fetch(ctx, address, "prelaunch.out")
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errLogsGone
	} else if err != nil {
		return nil, err
	}
	_ = witness.Close()
	// The logs may have reached the log server between the two requests.
	return m.fetch(ctx, address, file)
}

// fetch asks the container's NodeManager, which may redirect to a log server. Both send a heading
// before the log, and more after.
func (m *Manager) fetch(ctx context.Context, address, file string) (io.ReadCloser, error) {
	node, container := split(address)
	if container == "" {
		return nil, fs.ErrNotExist
	}
	body, err := m.rest.send(ctx, http.MethodGet, node+"/ws/v1/node/containers/"+container+"/logs/"+file, nil)
	if statusOf(err) == http.StatusNotFound {
		return nil, fs.ErrNotExist
	} else if err != nil {
		return nil, err
	}
	reply := bufio.NewReader(body)
	length, err := skipHeading(reply)
	if err != nil {
		_ = body.Close()
		return nil, fmt.Errorf("the NodeManager's copy of %s: %w", file, err)
	}
	return struct {
		io.Reader
		io.Closer
	}{io.LimitReader(reply, length), body}, nil
}

func skipHeading(reply *bufio.Reader) (length int64, err error) {
	length = -1
	for range 20 {
		line, err := reply.ReadSlice('\n')
		if bytes.HasPrefix(line, []byte("Can not find")) {
			return 0, fs.ErrNotExist // a log server says so with a success
		}
		if err != nil {
			return 0, err
		}
		switch name, value, _ := strings.Cut(strings.TrimSpace(string(line)), ":"); {
		case name == "LogLength":
			if length, err = strconv.ParseInt(value, 10, 64); err != nil {
				return 0, err
			}
		case name == "LogContents" && length >= 0:
			return length, nil
		}
	}
	return 0, fmt.Errorf("it has no LogLength and LogContents")
}
