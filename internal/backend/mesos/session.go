package mesos

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/tasktier/tasktier/internal/backend/managed"
)

const (
	schedulerPath = "/api/v1/scheduler"
	// failoverTimeout is how long Mesos keeps the tasks of a framework that does not subscribe.
	failoverTimeout = 28 * 24 * time.Hour
	// patience bounds a call, and the wait for a session's first events.
	patience = 30 * time.Second
	// missedHeartbeats of silence end a session.
	missedHeartbeats = 5
	maxEvent         = 64 << 20
)

// errRemoved is in the master's own words.
var errRemoved = errors.New("framework has been removed")

// session is one subscription.
type session struct {
	m              *Manager
	master, stream string
	framework      id
	ctx            context.Context
	end            context.CancelCauseFunc
	// ready is closed once the master has told of every task that it knows, and done when the session is over.
	ready, done chan struct{}
	// wantsOffers is what the master was last told. It belongs to run.
	wantsOffers bool
}

// statusError is a reply that is not a success.
type statusError struct {
	code           int
	text, location string
}

func (e *statusError) Error() string { return e.text }

// request returns a successful reply.
func (m *Manager) request(ctx context.Context, method, target string, c *call, stream string) (*http.Response, error) {
	var body bytes.Buffer
	if c != nil {
		if err := json.NewEncoder(&body).Encode(c); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, target, &body)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json")
	if stream != "" {
		request.Header.Set("Mesos-Stream-Id", stream)
	}
	if m.config.Secret != "" {
		request.SetBasicAuth(m.config.Principal, m.config.Secret)
	}
	reply, err := m.client.Do(request)
	if err != nil || reply.StatusCode/100 == 2 {
		return reply, err
	}
	defer reply.Body.Close()
	said, _ := io.ReadAll(io.LimitReader(reply.Body, 8<<10))
	if reply.StatusCode == http.StatusUnauthorized {
		said = []byte("check mesos.principal and mesos.secret_file")
	}
	return nil, &statusError{reply.StatusCode, fmt.Sprintf("%s%s: %s: %s", request.URL.Host, request.URL.Path, reply.Status, managed.Clip(string(said))), reply.Header.Get("Location")}
}

// send makes a call. If it fails, what the master has heard is unknown, so the session ends and the next reconciles.
func (s *session) send(ctx context.Context, c call) error {
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	c.FrameworkID = s.framework
	reply, err := s.m.request(limited, http.MethodPost, s.master+schedulerPath, &c, s.stream)
	if err != nil {
		s.end(err)
		return err
	}
	return reply.Body.Close()
}

func (m *Manager) current() *session {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.session
}

// connect returns the session, after making one if need be.
func (m *Manager) connect(ctx context.Context) (*session, error) {
	select {
	case m.subscribing <- struct{}{}:
		defer func() { <-m.subscribing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if s := m.current(); s != nil {
		if s.ctx.Err() == nil {
			return s, nil
		}
		<-s.done
	}
	var faults error
	for _, master := range m.config.URLs {
		s, err := m.subscribe(ctx, master)
		for errors.Is(err, errRemoved) {
			if err = m.replaceFramework(); err == nil {
				s, err = m.subscribe(ctx, master)
			}
		}
		if err == nil {
			m.mu.Lock()
			defer m.mu.Unlock()
			m.session = s
			return s, nil
		}
		faults = errors.Join(faults, err)
	}
	return nil, faults
}

func (m *Manager) replaceFramework() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.records.framework = framework{Format: format, Removed: m.records.framework.Removed + 1}
	return m.records.write("framework", m.records.framework)
}

// subscribe names the framework's id, which a master takes even if it is new. So a crash cannot lose
// the id, and all the replicas of a branch come to the same one.
func (m *Manager) subscribe(ctx context.Context, master string) (*session, error) {
	name := "tasktier-" + m.owner
	s := &session{m: m, master: master, ready: make(chan struct{}), done: make(chan struct{})}
	m.mu.Lock()
	s.framework = id{fmt.Sprint(name, "-", m.records.framework.Removed)}
	m.mu.Unlock()
	s.ctx, s.end = context.WithCancelCause(context.WithoutCancel(ctx))
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	defer context.AfterFunc(limited, func() { s.end(fmt.Errorf("%s did not take the subscription: %w", master, limited.Err())) })()

	c := call{Type: "SUBSCRIBE", FrameworkID: s.framework}
	c.Subscribe.Suppressed = []string{m.config.Role}
	c.Subscribe.Info = frameworkInfo{
		ID: s.framework, Name: name, User: m.config.User, Principal: m.config.Principal, Roles: []string{m.config.Role},
		FailoverSeconds: failoverTimeout.Seconds(), Checkpoint: true, Capabilities: []kind{{"MULTI_ROLE"}, {"PARTITION_AWARE"}, {"GPU_RESOURCES"}},
	}
	reply, err := m.request(s.ctx, http.MethodPost, s.master+schedulerPath, &c, "") //nolint:bodyclose // The reader of events closes it.
	if e, is := errors.AsType[*statusError](err); is && e.code == http.StatusTemporaryRedirect {
		// The leader is named as //host:port/path.
		scheme, _, _ := strings.Cut(master, "://")
		_, address, _ := strings.Cut(e.location, "//")
		s.master = scheme + "://" + strings.TrimSuffix(cmp.Or(address, e.location), schedulerPath)
		reply, err = m.request(s.ctx, http.MethodPost, s.master+schedulerPath, &c, "") //nolint:bodyclose // Likewise.
	}
	if err != nil {
		s.end(err)
		return nil, err
	}
	s.stream = reply.Header.Get("Mesos-Stream-Id")
	events := make(chan event)
	go func() {
		defer reply.Body.Close()
		s.end(fmt.Errorf("the events of %s: %w", s.master, s.read(reply.Body, events)))
	}()
	go s.run(events)
	select {
	case <-s.ready:
		return s, nil
	case <-s.done:
		return nil, context.Cause(s.ctx)
	}
}

// read passes on each record of the stream: its length, a newline, and that much JSON.
func (s *session) read(body io.Reader, events chan<- event) error {
	for stream := bufio.NewReader(body); ; {
		line, err := stream.ReadSlice('\n')
		if err != nil {
			return err
		}
		length, err := strconv.Atoi(strings.TrimSpace(string(line)))
		if err != nil || length < 0 || length > maxEvent {
			return fmt.Errorf("%.40q is not the length of an event", line)
		}
		text := make([]byte, length)
		if _, err := io.ReadFull(stream, text); err != nil {
			return err
		}
		var e event
		if err := json.Unmarshal(text, &e); err != nil {
			return err
		}
		if e.Type == "ERROR" && strings.EqualFold(e.Error.Message, errRemoved.Error()) {
			return errRemoved
		} else if e.Type == "ERROR" {
			return errors.New(managed.Clip(e.Error.Message))
		}
		select {
		case events <- e:
		case <-s.ctx.Done():
			return s.ctx.Err()
		}
	}
}
