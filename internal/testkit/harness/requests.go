package harness

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// Reply is what a daemon answered. If it did not, or not in full, Err says why.
type Reply struct {
	Status int
	Header http.Header
	Body   string
	Err    error

	t       testing.TB
	request string
}

// Want ends the test unless the reply is whole and has this status.
func (r Reply) Want(status int) Reply {
	r.t.Helper()
	if r.Err != nil || r.Status != status {
		r.t.Fatalf("%s: got %d, want %d: %.2000s %v", r.request, r.Status, status, r.Body, r.Err)
	}
	return r
}

// As decodes a reply's body.
func As[T any](r Reply) (value T) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.Body), &value); err != nil {
		r.t.Fatalf("%s: %v in %.2000s", r.request, err, r.Body)
	}
	return value
}

// Get returns what a daemon gives, with 200, at a path.
func Get[T any](d *Daemon, path string) T {
	d.fleet.t.Helper()
	return As[T](d.Do(http.MethodGet, path, "").Want(http.StatusOK))
}

// Metric returns the value of a metric that has one series, or 0 if the daemon does not show it.
func (d *Daemon) Metric(name string) float64 {
	d.fleet.t.Helper()
	scrape := d.Do(http.MethodGet, "/metrics", "").Want(http.StatusOK).Body
	found := regexp.MustCompile(`(?m)^` + name + `(?:\{.*\})? (.+)$`).FindStringSubmatch(scrape)
	if found == nil {
		return 0
	}
	value, err := strconv.ParseFloat(found[1], 64)
	d.fleet.check(err)
	return value
}

// Do makes one request, as admin, and never repeats it. Any goroutine may call it.
func (d *Daemon) Do(method, path, body string) Reply { return d.DoAs(d.Token, method, path, body) }

// DoAs is Do with another token, or with "" none.
func (d *Daemon) DoAs(token, method, path, body string) Reply {
	ctx, cancel := context.WithTimeout(context.Background(), 2*Patience)
	defer cancel()
	return d.do(ctx, token, method, path, body)
}

func (d *Daemon) do(ctx context.Context, token, method, path, body string) Reply {
	reply := Reply{t: d.fleet.t, request: method + " " + path + " at " + d.label}
	response, err := d.Open(ctx, token, method, path, strings.NewReader(body))
	if err != nil {
		reply.Err = err
		return reply
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	reply.Status, reply.Header, reply.Body, reply.Err = response.StatusCode, response.Header, string(content), err
	return reply
}

// Open makes a request whose reply the caller reads, and must close.
func (d *Daemon) Open(ctx context.Context, token, method, path string, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, d.URL+path, body)
	if err != nil {
		return nil, err
	}
	// A kept connection may be to a process that has since been killed.
	request.Close = true
	// As curl -d has it.
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	return d.fleet.http.Do(request)
}

// try reports whether a GET soon gave a value.
func (d *Daemon) try(path string, into any) bool {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	reply := d.do(ctx, d.Token, http.MethodGet, path, "")
	return reply.Status == http.StatusOK && json.Unmarshal([]byte(reply.Body), into) == nil
}

// Client returns a client of these replicas, as admin. It repeats calls while they are down.
func Client(replicas ...*Daemon) *client.Client {
	f := replicas[0].fleet
	f.t.Helper()
	c, err := client.New(client.Config{
		URLs: strings.Split(urls(replicas), ","), Token: replicas[0].Token, Transport: f.http.Transport, Patience: Patience,
	})
	f.check(err)
	return c
}

// Shell returns a task that runs a script, with args as $1 and so on.
func Shell(script string, args ...string) task.Spec {
	return task.Spec{Command: append([]string{"sh", "-c", script, "sh"}, args...)}
}

// Submit submits a task, and returns its id.
func (d *Daemon) Submit(spec task.Spec) string {
	d.fleet.t.Helper()
	status, err := Client(d).Submit(d.fleet.t.Context(), spec)
	d.fleet.check(err)
	return status.ID
}

// Await returns a task's status once it is in a state, and ends the test if it comes to another that is final.
func (d *Daemon) Await(id string, state task.State) (status task.Status) {
	t := d.fleet.t
	t.Helper()
	until, c := task.State(""), Client(d)
	if state == task.Running {
		until = state
	}
	var err error
	for deadline := time.Now().Add(Patience); status.State != state; {
		if status.State.Final() || time.Now().After(deadline) {
			t.Fatalf("the task %s is %s and not %s: %s: %s %+v", id, status.State, state, status.Reason, status.Message, status.Refusals)
		}
		status, err = c.Poll(t.Context(), id, until, time.Until(deadline))
		d.fleet.check(err)
	}
	return status
}

// Run submits a task, and returns its status once it has succeeded.
func (d *Daemon) Run(spec task.Spec) task.Status {
	d.fleet.t.Helper()
	return d.Await(d.Submit(spec), task.Success)
}

// Output returns what a task has written to its standard output so far.
func (d *Daemon) Output(id string) string {
	d.fleet.t.Helper()
	var output strings.Builder
	d.fleet.check(Client(d).Logs(d.fleet.t.Context(), id, client.LogOptions{}, &output))
	return output.String()
}

// AwaitNodes waits until the daemon itself knows of n nodes below it, all of which answer.
func (d *Daemon) AwaitNodes(n int) {
	d.fleet.t.Helper()
	Eventually(d.fleet.t, d.label+" has all its nodes", func() bool {
		var tree tier.Tree
		return d.try("/v1/tree", &tree) && tree.Nodes >= n && activeLeaves(tree) == n
	})
}

func activeLeaves(tree tier.Tree) (n int) {
	if tree.Kind != tier.Branch && tree.Kind != tier.Coordinator && tree.State == tier.Active {
		return 1
	}
	for _, child := range tree.Children {
		n += activeLeaves(child)
	}
	return n
}
