package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/task"
)

// hostileLoad is something that one user may ask for, and that must not make another wait.
type hostileLoad struct {
	name   string
	layout layout
	// run returns once the load is in place, or over. What it leaves stays while the second user goes on.
	run func(*trial, context.Context) error
	// peakMiB bounds the coordinator's memory, if not at 1 GiB. CPU, unless zero, bounds what each of
	// the second user's tasks then costs the coordinator, against the idle figure.
	peakMiB, cpu float64
}

// trial is one load on a tree of its own.
type trial struct {
	*bench
	tree *tree
	// first calls as the user with the load, and second as the other.
	first, second *client.Client
	// afterwards has what ends the load's processes and servers.
	afterwards []func() error
}

func (b *bench) hostile(ctx context.Context) (failures error) {
	for _, load := range hostileLoads {
		if b.only != "" && !strings.Contains(load.name, b.only) {
			continue
		}
		l := load.layout
		l.routes = append(slices.Clone(l.routes), "routes.strict.tiers=cluster", "routes.strict.when_full=fail")
		for _, user := range []string{"first", "second"} {
			l.routes = append(l.routes, "auth.users."+user+".role=submit", "auth.users."+user+".token="+tokenOf(user))
		}
		err := b.withTree(ctx, l, func(ctx context.Context, t *tree) error { return (&trial{bench: b, tree: t}).measure(ctx, load) })
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", load.name, err))
		}
	}
	return failures
}

var userSecret = rand.Text()

func tokenOf(user string) string { return user + userSecret }

func (t *trial) url() string { return t.tree.first(coordinatorLevel).url }

func (t *trial) measure(ctx context.Context, load hostileLoad) (err error) {
	defer func() {
		for _, end := range t.afterwards {
			err = errors.Join(err, end())
		}
	}()
	var firstErr, secondErr error
	t.first, firstErr = client.New(client.Config{URLs: []string{t.url()}, Token: tokenOf("first"), Patience: 5 * time.Minute})
	t.second, secondErr = client.New(client.Config{URLs: []string{t.url()}, Token: tokenOf("second"), Patience: 5 * time.Minute})
	var idle, loaded samples
	if err := errors.Join(firstErr, secondErr); err != nil {
		return err
	}
	idleCPU, err := t.serveSecond(ctx, &idle)
	if err != nil {
		return err
	}
	placed := make(chan error, 1)
	go func() { placed <- load.run(t, ctx) }()
	for len(placed) == 0 && err == nil {
		err = t.timeSecond(ctx, &loaded)
	}
	if err := errors.Join(err, <-placed); err != nil {
		return err
	}
	loadedCPU, err := t.serveSecond(ctx, &loaded)
	peak, peakErr := t.peakMiB()
	if err := errors.Join(err, peakErr); err != nil {
		return err
	}
	t.add(load.name+": a second user's p99", loaded.p99(), " ms", atMost(math.Round(max(250, 5*idle.p99()))),
		"%s ms when idle; the slowest of %d took %s ms", number(idle.p99()), len(loaded), number(slices.Max(loaded)))
	t.add("… the coordinator's memory", peak, " MiB", atMost(cmp.Or(load.peakMiB, 1024)), "at its peak")
	if load.cpu > 0 {
		t.addRatio("… its CPU for each of that user's tasks", loadedCPU, idleCPU, load.cpu)
	}
	return nil
}

func (t *trial) addRatio(measure string, cost, against time.Duration, bound float64) {
	t.add(measure, float64(max(cost, tick))/float64(max(against, tick)), "×", atMost(bound), "%v against %v", cost, against)
}

// timeSecond adds the milliseconds that a task of the second user takes, from submit to finished.
func (t *trial) timeSecond(ctx context.Context, into *samples) error {
	if err := pause(ctx, rest); err != nil {
		return err
	}
	began := time.Now()
	reply, err := t.call(ctx, "second", http.MethodPost, "/v1/tasks?wait=1m", `{"command": ["/bin/true"]}`)
	into.add(time.Since(began).Seconds() * 1000)
	var status task.Status
	if err = cmp.Or(err, json.Unmarshal(reply, &status)); err == nil && status.State != task.Success {
		err = fmt.Errorf("the second user's task is %s: %s", status.State, status.Message)
	}
	return err
}

// serveSecond times a number of them, and returns the coordinator's CPU for all.
func (t *trial) serveSecond(ctx context.Context, into *samples) (time.Duration, error) {
	return t.cost(func() (err error) {
		for i := 0; i < t.size(300, 3) && err == nil; i++ {
			err = t.timeSecond(ctx, into)
		}
		return err
	})
}

// cost returns the coordinator's CPU while something is done.
func (t *trial) cost(do func() error) (time.Duration, error) {
	pid := t.tree.first(coordinatorLevel).pid
	before, beforeErr := readProcess(pid)
	err := do()
	after, afterErr := readProcess(pid)
	return after.cpu - before.cpu, errors.Join(err, beforeErr, afterErr)
}

func (t *trial) peakMiB() (float64, error) {
	value, err := labelled(fmt.Sprintf("/proc/%d/status", t.tree.first(coordinatorLevel).pid), "VmHWM")
	if err != nil {
		return 0, err
	}
	kib, err := strconv.ParseFloat(strings.TrimSuffix(value, " kB"), 64)
	return kib / 1024, err
}

var errBusy = errors.New("turned away for now")

// call makes one request, and unlike the client never repeats it.
func (t *trial) call(ctx context.Context, user, method, path, body string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, t.url()+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+tokenOf(user))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	switch code := response.StatusCode; {
	case code == http.StatusTooManyRequests || code == http.StatusServiceUnavailable:
		return nil, fmt.Errorf("%w: %s", errBusy, reply)
	case code >= http.StatusMultipleChoices:
		return nil, fmt.Errorf("%s %s: %s: %s", method, path, response.Status, reply)
	}
	return reply, err
}

// keepWaiting has the first user make so many calls that wait, until the trial is over. They may be turned away.
func (t *trial) keepWaiting(ctx context.Context, calls int, path string) {
	ctx, cancel := context.WithCancel(ctx)
	var waiters sync.WaitGroup
	failures := make([]error, calls)
	for i := range calls {
		waiters.Go(func() {
			if _, err := t.call(ctx, "first", http.MethodGet, path+"?wait=10m", ""); !errors.Is(err, errBusy) && ctx.Err() == nil {
				failures[i] = err
			}
		})
	}
	t.afterwards = append(t.afterwards, func() error {
		cancel()
		waiters.Wait()
		return cmp.Or(failures...)
	})
}
