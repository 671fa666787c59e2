package backends

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// standIn is a Mesos master and one agent, which answer in the recorded words of a real one. It shares no
// type with the runner. It runs real processes, and fails the test on a call that a master would refuse.
type standIn struct {
	t   *testing.T
	dir string
	// leader is its own URL, and follower that of a master which redirects there.
	leader, follower string
	port             int
	running          sync.WaitGroup

	mu         sync.Mutex
	down       bool
	frameworks map[string]*framework
	// offered, unless empty, is the one offer that is out, which has all that is free.
	offered   string
	offeredTo *framework
	free      map[string]float64
	// rescind has the next offer taken back just as it is accepted.
	rescind bool
}

type framework struct {
	id, stream          string
	events              chan string
	suppressed, removed bool
	// filtered is when its last refusal runs out.
	filtered time.Time
	tasks    map[string]*mesosTask
}

type mesosTask struct {
	id, state string
	pid       int
	grace     time.Duration
	killed    bool
	// reason, unless empty, is why the agent ends it.
	reason      string
	unreachable bool
	// updates has those that are not acknowledged. Only the first is sent.
	updates []mesosUpdate
}

type mesosUpdate struct {
	state, reason, message string
	uuid                   []byte
}

type (
	mesosID  struct{ Value string }
	mesosRef struct {
		Task   mesosID `json:"task_id"`
		Agent  mesosID `json:"agent_id"`
		UUID   []byte
		Policy *struct {
			Grace struct{ Nanoseconds *time.Duration } `json:"grace_period"`
		} `json:"kill_policy"`
	}
	mesosLaunch struct {
		mesosRef
		Name      string
		Resources []struct {
			Name, Type string
			Scalar     struct{ Value float64 }
			Allocation struct{ Role string } `json:"allocation_info"`
		}
		Command struct {
			Value       string
			Environment struct {
				Variables []struct{ Name, Value string }
			}
		}
	}
	mesosAnswer struct {
		Offers     []mesosID `json:"offer_ids"`
		Operations []struct {
			Type   string
			Launch struct {
				Tasks []mesosLaunch `json:"task_infos"`
			}
		}
		Filters struct {
			Seconds float64 `json:"refuse_seconds"`
		}
	}
	mesosCall struct {
		Type      string
		Framework mesosID `json:"framework_id"`
		Subscribe struct {
			Info struct {
				ID                    mesosID
				Name, User, Principal string
				Roles                 []string
				Failover              float64 `json:"failover_timeout"`
				Checkpoint            bool
				Capabilities          []struct{ Type string }
			} `json:"framework_info"`
			Suppressed []string `json:"suppressed_roles"`
		}
		Accept, Decline   mesosAnswer
		Kill, Acknowledge mesosRef
		Reconcile         *struct{ Tasks []mesosRef }
	}
)

func newStandIn(t *testing.T) *standIn {
	s := &standIn{t: t, dir: t.TempDir(), frameworks: map[string]*framework{}, free: map[string]float64{"cpus": 8, "mem": 4096}}
	routes := http.NewServeMux()
	routes.Handle("/", s)
	routes.Handle("/master/", http.StripPrefix("/master", s))
	leader := httptest.NewServer(routes)
	follower := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", "//"+leader.Listener.Addr().String()+"/master"+r.URL.Path)
		w.WriteHeader(http.StatusTemporaryRedirect)
	}))
	s.leader, s.follower, s.port = leader.URL, follower.URL, leader.Listener.Addr().(*net.TCPAddr).Port
	s.running.Go(func() {
		for ; t.Context().Err() == nil; time.Sleep(20 * time.Millisecond) {
			s.locked(s.allocate)
		}
	})
	t.Cleanup(func() {
		s.setDown(true)
		s.eachTask("", func(_ *framework, task *mesosTask) { task.signal(syscall.SIGKILL) })
		s.running.Wait()
		leader.Close()
		follower.Close()
	})
	return s
}

func (s *standIn) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *standIn) eachTask(prefix string, do func(*framework, *mesosTask)) {
	s.locked(func() {
		for _, f := range s.frameworks {
			for id, task := range f.tasks {
				if strings.HasPrefix(id, prefix) {
					do(f, task)
				}
			}
		}
	})
}

func (s *standIn) setDown(down bool) {
	s.locked(func() {
		s.down = down
		for _, f := range s.frameworks {
			s.disconnect(f)
		}
	})
}

func (s *standIn) disconnect(f *framework) {
	if f.events != nil {
		close(f.events)
	}
	if f.events, f.stream = nil, ""; s.offeredTo == f {
		s.offered, s.offeredTo = "", nil
	}
}

func (f *framework) send(event string, h holes) {
	if h.Framework = f.id; f.events != nil {
		f.events <- recorded(event, h)
	}
}

func (f *framework) tell(task string, u mesosUpdate) {
	source := "master"
	if u.uuid != nil {
		source = "executor"
	}
	f.send(source, holes{Task: task, State: u.state, Reason: u.reason, Message: u.message, UUID: base64.StdEncoding.EncodeToString(u.uuid)})
}

func (f *framework) report(task *mesosTask, state, message string) {
	if task.updates = append(task.updates, mesosUpdate{state, task.reason, message, []byte(rand.Text()[:16])}); len(task.updates) == 1 {
		f.repeat(task)
	}
}

func (f *framework) repeat(task *mesosTask) {
	if len(task.updates) > 0 && !task.unreachable {
		task.state = task.updates[0].state
		f.tell(task.id, task.updates[0])
	}
}

func (task *mesosTask) signal(signal syscall.Signal) {
	if task.pid != 0 {
		_ = syscall.Kill(-task.pid, signal)
	}
}

func (s *standIn) allocate() {
	for _, f := range s.frameworks {
		if s.offered == "" && f.events != nil && !f.suppressed && time.Now().After(f.filtered) {
			s.offered, s.offeredTo = rand.Text(), f
			f.send("offers", holes{Offer: s.offered, Port: s.port, CPUs: s.free["cpus"], Mem: s.free["mem"]})
		}
	}
}

func (s *standIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if principal, secret, _ := r.BasicAuth(); principal != "tasktier" || secret != "sesame" {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	if r.URL.Path == "/files/download" {
		http.ServeFile(w, r, filepath.Join(s.dir, r.URL.Query().Get("path")))
		return
	}
	var c mesosCall
	if err := json.NewDecoder(r.Body).Decode(&c); err != nil {
		return // the caller has gone
	}
	s.mu.Lock()
	f := s.frameworks[c.Framework.Value]
	switch {
	case s.down:
		http.Error(w, "No leader elected", http.StatusServiceUnavailable)
	case r.URL.Path == "/api/v1" && c.Type == "GET_AGENTS":
		fmt.Fprint(w, recorded("agents", holes{Port: s.port}))
	case c.Type == "SUBSCRIBE":
		s.subscribe(w, r, c)
		return
	case f == nil || f.removed:
		http.Error(w, "Framework cannot be found", http.StatusBadRequest)
	case f.stream == "":
		http.Error(w, "Framework is not subscribed", http.StatusForbidden)
	case f.stream != r.Header.Get("Mesos-Stream-Id"):
		http.Error(w, "The stream ID included in this request didn't match", http.StatusBadRequest)
	default:
		s.carryOut(f, c)
		w.WriteHeader(http.StatusAccepted)
	}
	s.mu.Unlock()
}

// subscribe is called with the mutex, and lets it go.
func (s *standIn) subscribe(w http.ResponseWriter, r *http.Request, c mesosCall) {
	info := c.Subscribe.Info
	can := fmt.Sprint(info.Capabilities)
	if info.ID != c.Framework || info.Name == "" || info.User == "" || info.Principal != "tasktier" || !slices.Equal(info.Roles, []string{"batch"}) ||
		info.Failover == 0 || !info.Checkpoint || !strings.Contains(can, "MULTI_ROLE") || !strings.Contains(can, "PARTITION_AWARE") || r.Header.Get("Mesos-Stream-Id") != "" {
		s.t.Errorf("it subscribed with %+v", c)
	}
	f := s.frameworks[info.ID.Value]
	if f == nil {
		f = &framework{id: info.ID.Value, tasks: map[string]*mesosTask{}}
		s.frameworks[f.id] = f
	}
	f.send("failed over", holes{})
	s.disconnect(f)
	events := make(chan string, 4096)
	f.events, f.stream, f.suppressed = events, rand.Text(), slices.Contains(c.Subscribe.Suppressed, "batch")
	if w.Header().Set("Mesos-Stream-Id", f.stream); f.removed {
		f.send("removed", holes{})
		s.disconnect(f)
	}
	f.send("subscribed", holes{})
	f.send("heartbeat", holes{})
	for _, task := range f.tasks {
		f.repeat(task)
	}
	s.mu.Unlock()
	for open := true; open; {
		e := recorded("heartbeat", holes{})
		select {
		case e, open = <-events:
		case <-time.After(15 * time.Second):
		case <-r.Context().Done():
			open = false
		}
		if open {
			fmt.Fprintf(w, "%d\n%s", len(e), e)
			w.(http.Flusher).Flush()
		}
	}
	s.locked(func() {
		if f.events == events {
			s.disconnect(f)
		}
	})
}

func (s *standIn) carryOut(f *framework, c mesosCall) {
	switch c.Type {
	case "REVIVE":
		f.suppressed, f.filtered = false, time.Time{}
	case "SUPPRESS":
		f.suppressed = true
	case "DECLINE":
		s.answer(f, c.Decline)
	case "ACCEPT":
		s.answer(f, c.Accept)
	case "KILL":
		s.kill(f, c.Kill)
	case "ACKNOWLEDGE":
		if c.Acknowledge.Agent.Value != "a1" || len(c.Acknowledge.UUID) != 16 {
			s.t.Errorf("it acknowledged %+v", c.Acknowledge)
		}
		if task := f.tasks[c.Acknowledge.Task.Value]; task != nil && len(task.updates) > 0 && slices.Equal(task.updates[0].uuid, c.Acknowledge.UUID) {
			if task.updates = task.updates[1:]; task.pid == 0 && len(task.updates) == 0 {
				delete(f.tasks, task.id)
			}
			f.repeat(task)
		}
	case "RECONCILE":
		for _, ref := range c.Reconcile.Tasks {
			f.reconcile(ref)
		}
		for id, task := range f.tasks {
			if len(c.Reconcile.Tasks) == 0 && !task.unreachable {
				f.reconcile(mesosRef{Task: mesosID{id}})
			}
		}
	default:
		s.t.Errorf("it called %s", c.Type)
	}
}

func (f *framework) reconcile(ref mesosRef) {
	state, message := "TASK_UNKNOWN", "Task is unknown"
	switch task := f.tasks[ref.Task.Value]; {
	case task != nil && task.unreachable:
		state, message = "TASK_UNREACHABLE", "Task is unreachable"
	case task != nil:
		state, message = task.state, "Latest task state"
	case ref.Agent.Value == "a1":
		state, message = "TASK_GONE", "Task is unknown to the agent"
	}
	f.tell(ref.Task.Value, mesosUpdate{state: state, reason: "REASON_RECONCILIATION", message: "Reconciliation: " + message})
}

// answer's filter is at most brief, since a real one does not hold back resources that have grown.
func (s *standIn) answer(f *framework, a mesosAnswer) {
	valid := slices.Equal(a.Offers, []mesosID{{s.offered}}) && (!s.rescind || a.Operations == nil)
	s.offered, s.offeredTo, f.filtered = "", nil, time.Now().Add(time.Duration(min(a.Filters.Seconds, 0.2)*float64(time.Second)))
	for _, operation := range a.Operations {
		for _, l := range operation.Launch.Tasks {
			if s.rescind = false; valid && operation.Type == "LAUNCH" {
				s.launch(f, l)
			} else {
				f.tell(l.Task.Value, mesosUpdate{state: "TASK_DROPPED", reason: "REASON_INVALID_OFFERS", message: "Task launched with invalid offers"})
			}
		}
	}
}

func (s *standIn) launch(f *framework, l mesosLaunch) {
	hold := func(sign float64) {
		for _, r := range l.Resources {
			s.free[r.Name] = math.Round((s.free[r.Name]-sign*r.Scalar.Value)*1000) / 1000
			if s.free[r.Name] < 0 || r.Type != "SCALAR" || r.Allocation.Role != "batch" {
				s.t.Errorf("%s took %+v, and left %v", l.Name, r, s.free)
			}
		}
	}
	if hold(1); f.tasks[l.Task.Value] != nil || l.Agent.Value != "a1" || l.Name == "" || len(l.Resources) != 2 {
		s.t.Errorf("it launched %+v", l)
	}
	cmd := exec.Command("sh", "-c", l.Command.Value)
	cmd.Dir, cmd.SysProcAttr = filepath.Join(s.dir, "frameworks", f.id, "executors", l.Task.Value, "runs/latest"), &syscall.SysProcAttr{Setsid: true}
	cmd.Env = []string{"PATH=/usr/bin:/bin"}
	for _, v := range l.Command.Environment.Variables {
		cmd.Env = append(cmd.Env, v.Name+"="+v.Value)
	}
	if err := errors.Join(os.MkdirAll(cmd.Dir, 0o755), os.WriteFile(cmd.Dir+"/stderr", []byte("the executor's log"), 0o644), cmd.Start()); err != nil {
		s.t.Error(err)
		return
	}
	task := &mesosTask{id: l.Task.Value, pid: cmd.Process.Pid, grace: *l.Policy.Grace.Nanoseconds}
	f.tasks[task.id] = task
	f.report(task, "TASK_STARTING", "")
	f.report(task, "TASK_RUNNING", "")
	s.running.Go(func() {
		err := cmd.Wait()
		s.locked(func() {
			task.signal(syscall.SIGKILL)
			state, message := "TASK_FINISHED", fmt.Sprint("Command exited with status ", cmd.ProcessState.ExitCode())
			if task.killed {
				state, message = "TASK_KILLED", "Command terminated with signal Terminated"
			} else if err != nil {
				state = "TASK_FAILED"
			}
			task.pid = 0
			hold(-1)
			f.report(task, state, message)
		})
	})
}

func (s *standIn) kill(f *framework, ref mesosRef) {
	task := f.tasks[ref.Task.Value]
	if task == nil || task.unreachable {
		f.reconcile(ref)
		return
	}
	if !task.killed {
		task.signal(syscall.SIGTERM)
	}
	if task.killed = true; ref.Policy != nil {
		task.grace = *ref.Policy.Grace.Nanoseconds
	}
	time.AfterFunc(task.grace, func() { s.locked(func() { task.signal(syscall.SIGKILL) }) })
}
