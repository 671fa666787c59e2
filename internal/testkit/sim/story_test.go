package sim_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/tasktier/tasktier/internal/core/coordinator"
	"github.com/tasktier/tasktier/internal/testkit/sim"
	"github.com/tasktier/tasktier/routes"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// TestStories plays each script in testdata/stories on the real cores, and compares the transcript.
// After a command, for= of simulated time passes (100ms). Offers are told only with the word offers.
// Run with -rewrite to take new transcripts, and read them before you commit.
func TestStories(t *testing.T) {
	datadriven.Walk(t, "testdata/stories", func(t *testing.T, path string) {
		s := &story{t: t, World: sim.New(1), daemons: map[string]*sim.Daemon{}}
		s.Transcript = &s.told
		datadriven.RunTest(t, path, s.play)
	})
}

type story struct {
	*sim.World
	t       *testing.T
	told    strings.Builder
	daemons map[string]*sim.Daemon
	// front is the first coordinator, or else the first tier master.
	front   *sim.Daemon
	restore func()
}

// args is a command's words. One with no = has an empty value.
type args map[string]string

func parseArgs(words []string) (a args, plain []string) {
	a = args{}
	for _, word := range words {
		key, value, has := strings.Cut(word, "=")
		if a[key] = value; !has {
			plain = append(plain, word)
		}
	}
	return a, plain
}

func (a args) has(key string) bool { _, has := a[key]; return has }

func (s *story) duration(a args, key string, otherwise time.Duration) time.Duration {
	d, err := time.ParseDuration(cmp.Or(a[key], otherwise.String()))
	if err != nil {
		s.t.Fatal(err)
	}
	return d
}

func decode[T any](t *testing.T, text string) *T {
	t.Helper()
	value, decoder := new(T), json.NewDecoder(strings.NewReader(text))
	if decoder.DisallowUnknownFields(); decoder.Decode(value) != nil {
		t.Fatalf("cannot read %s", text)
	}
	if v, ok := any(value).(interface{ Validate() error }); ok && v.Validate() != nil {
		t.Fatal(v.Validate())
	}
	return value
}

func (s *story) play(_ *testing.T, d *datadriven.TestData) string {
	var words []string
	for _, arg := range d.CmdArgs {
		words = append(words, arg.String())
	}
	a, plain := parseArgs(words)
	at := cmp.Or(s.daemons[a["at"]], s.front)
	if !s.read(d.Cmd, at, plain) {
		s.act(d.Cmd, at, a, plain, d.Input)
		s.Run(s.duration(a, "for", 100*time.Millisecond))
	}
	lines := slices.DeleteFunc(slices.Collect(strings.Lines(s.told.String())), func(line string) bool {
		return a.has("quiet") && !strings.Contains(line, "VIOLATION") || (!a.has("offers") && strings.Contains(line, " offers "))
	})
	s.told.Reset()
	return strings.Join(lines, "")
}

func (s *story) act(command string, at *sim.Daemon, a args, plain []string, input string) {
	switch long := s.duration(a, "down", time.Second); command {
	case "fleet":
		s.buildFleet(input)
	case "run":
	case "crash":
		s.daemons[plain[0]].Crash(long)
	case "cut":
		for _, l := range s.daemons[plain[1]].Links() {
			if l.Above == s.daemons[plain[0]] {
				l.Cut(long, false)
			}
		}
	case "break", "mend":
		s.daemons[plain[0]].Machine.Broken = command == "break"
	case "backup":
		s.restore = s.daemons[plain[0]].Backup()
	case "restore":
		s.daemons[plain[0]].Crash(long)
		s.restore()
	case "drain":
		drain := map[string]tier.Drain{"off": tier.NoDrain, "on": tier.Cordon, "evict": tier.Evict}[plain[1]]
		sim.Do(s.daemons[plain[0]], func(c tier.Core) { c.(interface{ Drain(tier.Drain) }).Drain(drain) }, nil)
	case "idle":
		before := s.Tally
		s.Run(time.Minute)
		s.Tell("in a minute: %d offers, %d commits", s.Tally.Offers-before.Offers, s.Tally.Commits-before.Commits)
	default:
		sim.Do(at, func(c sim.Tasks) {
			if err := s.request(c, command, plain, input); err != nil {
				s.Tell("error: %v", err)
			}
		}, nil)
	}
}

func (s *story) request(c sim.Tasks, command string, plain []string, input string) (err error) {
	co, _ := c.(*coordinator.Core)
	switch command {
	case "submit":
		var specs []*task.Spec
		for line := range strings.Lines(input) {
			specs = append(specs, decode[task.Spec](s.t, line))
		}
		_, _, err = c.Submit(sim.Admin, specs)
	case "cancel":
		err = c.Terminate(sim.Admin, plain[0], task.ReasonTerminated)
	case "submit-job":
		_, _, err = co.SubmitJob(sim.Admin, decode[task.Job](s.t, input))
	case "cancel-job":
		err = co.CancelJob(sim.Admin, plain[0])
	case "retry-job":
		retry := decode[task.Retry](s.t, cmp.Or(input, "{}"))
		retry.ID = plain[1]
		_, err = co.RetryJob(sim.Admin, plain[0], retry)
	case "update":
		err = co.UpdateTask(sim.Admin, plain[0], decode[task.Update](s.t, input))
	case "update-job":
		err = co.UpdateJob(sim.Admin, plain[0], decode[task.Update](s.t, input))
	case "close-job":
		err = co.CloseJob(sim.Admin, plain[0])
	case "put-stage":
		err = co.PutStage(sim.Admin, plain[0], decode[task.Stage](s.t, input))
	case "delete-stage":
		err = co.DeleteStage(sim.Admin, plain[0], plain[1])
	case "finish-stage":
		err = co.FinishStage(sim.Admin, plain[0], plain[1])
	case "add-inputs":
		err = co.AddInputs(sim.Admin, plain[0], plain[1], decode[task.Inputs](s.t, input))
	case "put-service":
		_, err = co.PutService(sim.Admin, decode[task.Service](s.t, input))
	case "delete-service":
		err = co.DeleteService(sim.Admin, plain[0])
	default:
		s.t.Fatalf("unknown command %s", command)
	}
	return err
}

func words(parts ...any) string { return strings.Join(strings.Fields(fmt.Sprintln(parts...)), " ") }

// read tells what a user would see, and reports whether the command is one that reads.
func (s *story) read(command string, at *sim.Daemon, names []string) bool {
	switch command {
	case "status":
		for _, id := range names {
			s.tellStatus(at.Tasks().Status(id))
		}
	case "queue":
		for _, w := range at.Coordinator().Queue() {
			s.Tell("%s", words(w.Count, w.Reason, w.Message))
		}
	case "tree":
		s.Tell("%d running", at.Tasks().Tree().Running)
	case "job":
		job, err := at.Coordinator().Job(names[0])
		if err != nil {
			s.Tell("error: %v", err)
		}
		s.Tell("%s", words(job.ID, job.State, job.Reason, job.Message))
		for _, stage := range job.Stages {
			s.Tell("  %s", words(stage.Name, stage.State, fmt.Sprintf("%+v", stage.Counts), stage.Reason, stage.Message))
		}
	case "service":
		service, err := at.Coordinator().Service(names[0])
		if err != nil {
			s.Tell("error: %v", err)
			break
		}
		s.Tell("%s", words(service.Name, service.State, service.Message))
		for _, i := range service.Instances {
			s.Tell("  %s", words(i.Task, i.State, i.Reason, i.Node, "healthy:", i.Healthy))
		}
	case "inputs":
		for _, name := range names {
			for _, p := range s.daemons[name].Machine.Running() {
				s.Tell("%s has %q", p.Task(), string(p.Inputs)+string(p.Upstream))
			}
		}
	case "env":
		for _, p := range s.daemons[names[0]].Machine.Running() {
			s.Tell("%s needs %v, and has %v", p.Task(), p.Resources, p.Env)
		}
	default:
		return false
	}
	return true
}

func (s *story) tellStatus(status task.Status, err error) {
	if err != nil {
		s.Tell("error: %v", err)
		return
	}
	s.Tell("%s", words(status.ID, status.State, map[bool]string{true: "unreachable"}[status.Unreachable], status.Reason, status.Path, status.Message))
	for _, r := range status.Refusals {
		s.Tell("  refused by %s: %s", r.Path, r.Reason)
	}
	if len(status.Attempts) > 1 {
		for _, a := range status.Attempts {
			s.Tell("  %s", words("attempt", a.Number, a.State, a.Reason, a.Path))
		}
	}
}

func (s *story) buildFleet(input string) {
	var table []routes.Route
	for line := range strings.Lines(input) {
		fields := strings.Fields(line)
		a, _ := parseArgs(fields[2:])
		m := sim.Master{Name: fields[1], Parent: s.daemons[a["under"]], Level: a["level"], Labels: map[string]string{}}
		if name, value, has := strings.Cut(a["label"], ":"); has {
			m.Labels[name] = value
		}
		switch fields[0] {
		case "history":
			s.History.Max = *decode[int](s.t, fields[1])
		case "branch":
			s.daemons[m.Name] = s.Branch(m)
		case "node":
			m.Capacity = *decode[task.Resources](s.t, fmt.Sprintf(`{"cpu": %s, "memory": %q}`, a["cpu"], cmp.Or(a["memory"], "0")))
			if a.has("gpus") {
				m.Devices, m.Capacity.Named = map[string][]string{"gpu": strings.Split(a["gpus"], ",")}, map[string]int64{"gpu": 9}
			}
			s.daemons[m.Name] = s.Node(m)
		case "route":
			table = append(table, s.route(m.Name, a))
		case "coordinator":
			var tiers []*sim.Daemon
			for name := range strings.SplitSeq(a["tiers"], ",") {
				tiers = append(tiers, s.daemons[name])
			}
			s.daemons[m.Name] = s.Coordinator(m.Name, table, tiers...)
			if table = nil; s.front.Peer.Kind != tier.Coordinator {
				s.front = s.daemons[m.Name]
			}
		}
		s.front = cmp.Or(s.front, s.daemons[m.Name])
	}
}

func (s *story) route(name string, a args) routes.Route {
	r := routes.New(name, strings.Split(a["tiers"], ",")...)
	r.Priority, r.MaxPending = *decode[int](s.t, cmp.Or(a["priority"], "0")), *decode[int](s.t, cmp.Or(a["max_pending"], "1000"))
	r.MaxWait, r.ReserveAfter = task.Duration(s.duration(a, "max_wait", 0)), task.Duration(s.duration(a, "reserve_after", 30*time.Second))
	var err error
	if r.WhenFull, err = routes.ParseSteps(strings.Split(cmp.Or(a["when_full"], "wait"), ",")); err != nil {
		s.t.Fatal(err)
	}
	return r
}
