// Package mesos runs units as the tasks of one Mesos framework, through the v1 scheduler HTTP API.
//
// Mesos has no queue, so a unit waits here, in memory, for an offer. It is written down before its
// launch is sent. Its last update is acknowledged only at its release, and until then the agent
// keeps that update and the sandbox.
package mesos

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"slices"
	"sync"

	"github.com/tasktier/tasktier/internal/backend/managed"
	"github.com/tasktier/tasktier/internal/backend/script"
	"github.com/tasktier/tasktier/task"
)

const (
	// maxScript leaves room in the one argument, of at most 128 KiB, in which the executor passes on a task's environment.
	maxScript = 96 << 10
	// bootstrap runs the script below the sandbox, whose own stdout and stderr have the executor's log.
	bootstrap = `mkdir task && cd task && printf %s "$TT_SCRIPT" | base64 -d | gzip -d >script && unset TT_SCRIPT && exec /bin/sh script`
)

// Config is how the framework subscribes.
type Config struct {
	URLs                                  []string
	Role, User, Principal, Secret, CAFile string
	DefaultMemory                         int64
	// Dir keeps the framework's id and its launched tasks.
	Dir string
}

// Manager implements managed.Manager and managed.Watcher. It subscribes only when it is called, so
// that a branch's replica which no longer leads does not take the framework back.
type Manager struct {
	config Config
	owner  string
	client *http.Client
	// subscribing is held while a session is made. wake has the session look at the queue.
	subscribing, wake chan struct{}

	mu      sync.Mutex
	session *session
	queue   []waiter
	records *records
	changed func()
}

// waiter is a unit that waits for an offer.
type waiter struct {
	info  taskInfo
	needs amounts
}

// New returns the manager of owner's framework.
func New(c Config, owner string) (*Manager, error) {
	transport, err := managed.Transport(c.CAFile)
	if err != nil {
		return nil, fmt.Errorf("mesos.ca_file: %w", err)
	}
	records, err := openRecords(c.Dir, owner)
	if err != nil {
		return nil, fmt.Errorf("data.dir: %w", err)
	}
	// Redirects are followed by hand, since the client would drop the credentials.
	client := &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return &Manager{
		config: c, owner: owner, client: client, records: records, changed: func() {},
		subscribing: make(chan struct{}, 1), wake: make(chan struct{}, 1),
	}, nil
}

// Watch ends the session when ctx ends. The tasks run on.
func (m *Manager) Watch(ctx context.Context, changed func()) {
	m.mu.Lock()
	m.changed = changed
	m.mu.Unlock()
	<-ctx.Done()
	// This is never given back, so no session follows.
	m.subscribing <- struct{}{}
	if s := m.current(); s != nil {
		s.end(ctx.Err())
		<-s.done
	}
}

// Create queues a unit.
func (m *Manager) Create(ctx context.Context, w managed.Work) error {
	var zipped bytes.Buffer
	zip := gzip.NewWriter(&zipped)
	_, _ = zip.Write(script.Render(w, script.Options{Before: "rm -f script", Isolate: true}))
	_ = zip.Close()
	packed := base64.StdEncoding.EncodeToString(zipped.Bytes())
	if len(packed) > maxScript {
		return managed.Never("its command, env, inputs and upstream take %s compressed, and Mesos takes %s", task.Size(len(packed)), task.Size(maxScript))
	}
	if _, err := m.connect(ctx); err != nil {
		return managed.NoRoom("%v", err)
	}
	// An attempt that was refused may come again, and Mesos wants an id used once.
	info := taskInfo{Name: w.Attempt, TaskID: id{w.Attempt + "." + rand.Text()[:8]}}
	info.KillPolicy.Grace.Nanoseconds = w.KillGrace.Nanoseconds()
	info.Command.Value, info.Command.Environment.Variables = bootstrap, []variable{{"TT_SCRIPT", packed}}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.queue = append(m.queue, waiter{info, m.needs(w.Resources)})
	select {
	case m.wake <- struct{}{}:
	default:
	}
	return nil
}

func (m *Manager) needs(r task.Resources) amounts {
	if r.Memory == 0 {
		r.Memory = m.config.DefaultMemory
	}
	needs := amounts{"cpus": max(r.MilliCPU, 10), "mem": max(managed.MiB(r), 32) * 1000}
	for name, units := range r.Named {
		if name == "gpu" {
			name = "gpus"
		}
		if units > 0 {
			needs[name] = units * 1000
		}
	}
	return needs
}

// List asks no server while the session lasts.
func (m *Manager) List(ctx context.Context) ([]managed.Unit, error) {
	if _, err := m.connect(ctx); err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	var units []managed.Unit
	for _, r := range m.records.tasks {
		if u := r.unit(); !r.Released || u.State.Live() {
			units = append(units, u)
		}
	}
	for _, w := range m.queue {
		units = append(units, managed.Unit{Name: w.info.Name, ID: w.info.TaskID.Value, State: managed.Queued, Message: "no offer to the role " + m.config.Role + " had room for it"})
	}
	return units, nil
}

// Withdraw is certain unless a launch has been written down.
func (m *Manager) Withdraw(_ context.Context, u managed.Unit) (bool, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.dequeue(u.Name)
	return !slices.ContainsFunc(m.records.named(u.Name), func(r record) bool { return !r.Released }), nil
}

func (m *Manager) dequeue(name string) {
	m.queue = slices.DeleteFunc(m.queue, func(w waiter) bool { return w.info.Name == name })
}

// Signal kills the task, which its executor begins with SIGTERM. Force shortens its grace to nothing.
func (m *Manager) Signal(ctx context.Context, u managed.Unit, force bool) error {
	s, err := m.connect(ctx)
	if err != nil {
		return err
	}
	kill := taskRef{TaskID: id{u.ID}}
	if force {
		kill.KillPolicy = &killPolicy{}
	}
	return s.send(ctx, call{Type: "KILL", Kill: kill})
}

// Release kills a task that lives, and acknowledges the end of one that does not.
func (m *Manager) Release(ctx context.Context, u managed.Unit) error {
	m.mu.Lock()
	m.dequeue(u.Name)
	launched := m.records.named(u.Name)
	var err error
	for i := range launched {
		launched[i].Released = true
		err = errors.Join(err, m.records.put(launched[i]))
	}
	m.mu.Unlock()
	if err != nil || len(launched) == 0 {
		return err
	}
	s, err := m.connect(ctx)
	if err != nil {
		return err
	}
	for _, r := range launched {
		err = errors.Join(err, s.dispose(ctx, r))
	}
	return err
}

// Outcome reads the script's verdict and the result from the sandbox.
func (m *Manager) Outcome(ctx context.Context, u managed.Unit) (managed.Ending, error) {
	end, err := script.Outcome(ctx, m, u)
	end.Imposed = end.Imposed || end.Reason == task.ReasonNodeFault
	return end, err
}

// Open tells a file that was never written from a sandbox that is gone, by the executor's own log.
func (m *Manager) Open(ctx context.Context, u managed.Unit, file string, _ bool) (io.ReadCloser, error) {
	if u.Address == "" || u.StartedAt.IsZero() {
		return nil, fs.ErrNotExist
	}
	body, err := m.download(ctx, u.Address+url.QueryEscape("/task/"+file))
	if !errors.Is(err, fs.ErrNotExist) {
		return body, err
	}
	witness, err := m.download(ctx, u.Address+url.QueryEscape("/stderr"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New("its agent no longer has its sandbox")
	} else if err != nil {
		return nil, err
	}
	_ = witness.Close()
	return nil, fs.ErrNotExist
}

func (m *Manager) download(ctx context.Context, target string) (io.ReadCloser, error) {
	reply, err := m.request(ctx, http.MethodGet, target, nil, "")
	if e, is := errors.AsType[*statusError](err); is && e.code == http.StatusNotFound {
		return nil, fs.ErrNotExist
	} else if err != nil {
		return nil, err
	}
	return reply.Body, nil
}

// Nodes lists the agents that are active, through the operator API.
func (m *Manager) Nodes(ctx context.Context) ([]task.Resources, error) {
	s, err := m.connect(ctx)
	if err != nil {
		return nil, err
	}
	reply, err := m.request(ctx, http.MethodPost, s.master+"/api/v1", &call{Type: "GET_AGENTS"}, "")
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	var listed struct {
		Reply struct {
			Agents []struct {
				Active, Deactivated bool
				Total               []resource `json:"total_resources"`
			}
		} `json:"get_agents"`
	}
	if err := json.NewDecoder(reply.Body).Decode(&listed); err != nil {
		return nil, fmt.Errorf("the master's list of agents: %w", err)
	}
	nodes := []task.Resources{}
	for _, agent := range listed.Reply.Agents {
		if agent.Active && !agent.Deactivated {
			nodes = append(nodes, usable(agent.Total, m.config.Role))
		}
	}
	return nodes, nil
}

// KeepsTime is true, because the script does.
func (*Manager) KeepsTime() bool { return true }
