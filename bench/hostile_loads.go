package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tasktier/tasktier/task"
)

var (
	tight = layout{routes: []string{"routes.default.tiers=cluster", "routes.default.max_pending=100"}}
	// tooLarge fits no node.
	tooLarge = task.Request{MilliCPU: 1000 * (slots + 1)}
	// heavyCommand has 250 KB, in arguments that the kernel takes.
	heavyCommand = append([]string{"/bin/sh", "-c", "exec sleep 900"}, slices.Repeat([]string{strings.Repeat("x", 50_000)}, 5)...)
)

var hostileLoads = []hostileLoad{
	{name: "5,000 heavy tasks with `notify` fail at once", run: (*trial).failHeavyStage},
	{name: "A service of 1,080 with a 250 KB `image`", run: func(t *trial, ctx context.Context) error {
		return t.serve(ctx, 1080, task.Spec{Command: sleeper, Image: strings.Repeat("x", 250_000)})
	}},
	{name: "A service of 1,000 with a 250 KB command", run: func(t *trial, ctx context.Context) error {
		return t.serve(ctx, 1000, task.Spec{Command: heavyCommand})
	}},
	{name: "Listing 10,000 heavy tasks", run: (*trial).listHeavyTasks},
	{name: "A job of 10 million partitions", run: (*trial).submitPartitions, peakMiB: 600},
	{name: "Services and 10,000 stages, with `max_pending=100`", layout: tight, run: (*trial).overfill},
	{name: "110,000 notices for a dead URL", run: func(t *trial, ctx context.Context) error {
		return t.oweNotices(ctx, t.size(110_000, 100), func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	}},
	{name: "192 notices for a URL that hangs", run: func(t *trial, ctx context.Context) error {
		return t.oweNotices(ctx, 192, func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body) // Only then does the server see the caller go.
			<-r.Context().Done()
		})
	}},
	{name: "300 waiting calls, with 256 open files", layout: layout{openFiles: 256}, run: (*trial).useUpFiles},
	{name: "10,000 tasks, each with its own memory size", run: (*trial).submitUnlikeTasks},
	{name: "10,000 partitions pinned to absent nodes", cpu: 1.5, run: func(t *trial, ctx context.Context) error { return t.pin(ctx, 10_000) }},
	{name: "100,000 partitions pinned to absent nodes", cpu: 1.5, run: func(t *trial, ctx context.Context) error { return t.pin(ctx, 100_000) }},
	{name: "100 waits on a job of 10,000 stages", run: (*trial).waitOnStages},
	{name: "30 tasks of 1,000 lock intervals, and 10,000 waiters for one lock", run: (*trial).contendForLocks},
	{name: "A task that nests 21,000 directories", layout: layout{everywhere: []string{"history.keep=1s"}}, run: (*trial).nestDirectories},
}

// listen starts a server for notices, and returns what sends them there.
func (t *trial) listen(handler http.HandlerFunc) *task.Notify {
	server := httptest.NewServer(handler)
	t.afterwards = append(t.afterwards, func() error {
		server.Listener.Close()
		server.CloseClientConnections()
		server.Close()
		return nil
	})
	return &task.Notify{URL: server.URL}
}

func (t *trial) failHeavyStage(ctx context.Context) error {
	n := t.size(5000, 50)
	spec := task.Spec{Command: heavyCommand, Route: "strict", Resources: tooLarge, Notify: t.listen(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // The notice itself is of no interest.
	})}
	job, err := t.first.SubmitJob(ctx, task.Job{Stages: []task.Stage{
		{Name: "a", Task: task.Spec{Command: nothing}}, {Name: "b", Task: spec, After: []string{"a"}, Count: &n},
	}})
	if err == nil {
		job, err = t.first.WaitJob(ctx, job.ID)
	}
	if err == nil && job.Counts.Fail != n {
		err = fmt.Errorf("the job has %+v", job.Counts)
	}
	return err
}

func (t *trial) serve(ctx context.Context, replicas int, spec task.Spec) error {
	spec.Resources.MilliCPU = 1
	_, err := t.first.PutService(ctx, task.Service{Name: "heavy", Task: spec, Replicas: new(t.size(replicas, 10))})
	if err != nil {
		return err
	}
	t.afterwards = append(t.afterwards, func() error {
		return errors.Join(t.first.DeleteService(ctx, "heavy"), await(ctx, func() (bool, error) {
			services, err := t.first.Services(ctx)
			return len(services) == 0, err
		}))
	})
	return await(ctx, func() (bool, error) {
		service, err := t.first.Service(ctx, "heavy")
		return service.State == task.ServiceReady, cmp.Or(err, pause(ctx, 200*time.Millisecond))
	})
}

func (t *trial) listHeavyTasks(ctx context.Context) error {
	n := t.size(10_000, 100)
	_, err := t.first.SubmitJob(ctx, task.Job{ID: "heavy", Stages: []task.Stage{{Name: "a", Task: task.Spec{Command: heavyCommand, Resources: tooLarge}, Count: &n}}})
	listed := 0
	for filter := (task.Filter{Job: "heavy", Limit: 10_000}); err == nil && (listed == 0 || filter.Cursor != ""); {
		var page task.Page
		page, err = t.first.Tasks(ctx, filter)
		listed, filter.Cursor = listed+len(page.Tasks), page.Next
	}
	if err == nil && listed != n {
		err = fmt.Errorf("listed %d of %d tasks", listed, n)
	}
	return err
}

func (t *trial) submitPartitions(ctx context.Context) error {
	partitions := strings.Repeat(",{}", t.size(task.MaxJobTasks, 1))[1:]
	body := `{"stages": [{"name": "a", "task": {"command": ["/bin/true"]}, "max_parallel": 1, "partitions": [` + partitions + `]}]}`
	_, err := t.call(ctx, "first", http.MethodPost, "/v1/jobs", body)
	return err
}

// manyStages returns a job of so many stages of one task.
func manyStages(id string, n int, spec task.Spec, chained bool) task.Job {
	job := task.Job{ID: id}
	for i := range n {
		if job.Stages = append(job.Stages, task.Stage{Name: fmt.Sprint("s", i), Task: spec}); chained && i > 0 {
			job.Stages[i].After = []string{fmt.Sprint("s", i-1)}
		}
	}
	return job
}

func (t *trial) overfill(ctx context.Context) error {
	spec := task.Spec{Command: nothing, Resources: tooLarge}
	_, err := t.first.SubmitJob(ctx, manyStages("wide", t.size(task.MaxJobStages, 200), spec, false))
	for i := 0; i < 20 && err == nil; i++ {
		_, err = t.first.PutService(ctx, task.Service{Name: fmt.Sprint("s", i), Task: spec, Replicas: new(10_000)})
	}
	return err
}

// oweNotices has so many tasks fail at once, and then times a notice of the second user's.
func (t *trial) oweNotices(ctx context.Context, n int, handler http.HandlerFunc) error {
	spec := task.Spec{Command: nothing, Route: "strict", Resources: tooLarge, Notify: t.listen(handler)}
	job, err := t.first.SubmitJob(ctx, task.Job{Stages: []task.Stage{{Name: "a", Task: spec, Count: &n}}})
	if err == nil {
		err = await(ctx, func() (bool, error) {
			job, err := t.first.Job(ctx, job.ID)
			return job.State.Final() || strings.Contains(job.Stages[0].Message, "paused"), err
		})
	}
	if err != nil {
		return err
	}
	told, began := make(chan time.Time, 8), time.Now()
	spec = task.Spec{Command: nothing, Notify: t.listen(func(http.ResponseWriter, *http.Request) { told <- time.Now() })}
	if _, err := t.second.Submit(ctx, spec); err != nil {
		return err
	}
	select {
	case at := <-told:
		t.add("A second user's notice, beside "+count(n)+" that are not taken", at.Sub(began).Seconds()*1000, " ms", atMost(250), "from its submission")
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (t *trial) useUpFiles(ctx context.Context) error {
	status, err := t.first.Submit(ctx, task.Spec{Command: nothing, Resources: tooLarge})
	if err != nil {
		return err
	}
	t.keepWaiting(ctx, 300, "/v1/tasks/"+status.ID)
	// These are enough bytes for the store to need new files.
	for i := 0; i < t.size(400, 4) && err == nil; i++ {
		_, err = t.second.Submit(ctx, task.Spec{Command: heavyCommand, Route: "strict", Resources: tooLarge})
	}
	return err
}

func (t *trial) submitUnlikeTasks(ctx context.Context) error {
	var costs [2]time.Duration
	for step := range costs {
		specs := make([]task.Spec, t.size(task.MaxBatchTasks, 100))
		for i := range specs {
			specs[i] = task.Spec{Command: nothing, Resources: task.Request{MilliCPU: tooLarge.MilliCPU, Memory: int64(1<<20 + i*step)}}
		}
		var err error
		if costs[step], err = t.cost(func() error { _, err := t.first.SubmitBatch(ctx, specs); return err }); err != nil {
			return err
		}
	}
	t.addRatio("A batch of unlike tasks against one of like tasks: the coordinator's CPU", costs[1], costs[0], 3)
	return nil
}

func (t *trial) pin(ctx context.Context, n int) error {
	stage := task.Stage{Name: "a", Task: task.Spec{Command: nothing}, Partitions: make([]task.Partition, t.size(n, 100))}
	for i := range stage.Partitions {
		stage.Partitions[i].Node = fmt.Sprint("absent-", i)
	}
	_, err := t.first.SubmitJob(ctx, task.Job{Stages: []task.Stage{stage}})
	return cmp.Or(err, pause(ctx, time.Second))
}

func (t *trial) waitOnStages(ctx context.Context) error {
	n := t.size(task.MaxJobStages, 100)
	if _, err := t.first.SubmitJob(ctx, manyStages("chain", n, task.Spec{Command: nothing}, true)); err != nil {
		return err
	}
	reach := func(twentieths int) error {
		_, err := t.first.Wait(ctx, fmt.Sprintf("chain.s%d.0", twentieths*n/20))
		return err
	}
	err := reach(1)
	alone, aloneErr := t.cost(func() error { return reach(3) })
	t.keepWaiting(ctx, 100, "/v1/jobs/chain")
	err = errors.Join(err, aloneErr, reach(4))
	watched, watchedErr := t.cost(func() error { return reach(6) })
	t.addRatio("A job's tasks with 100 waits on it against none: the coordinator's CPU", watched, alone, 1.5)
	_, cancelErr := t.first.CancelJob(ctx, "chain")
	return errors.Join(err, watchedErr, cancelErr)
}

func (t *trial) contendForLocks(ctx context.Context) error {
	specs := slices.Repeat([]task.Spec{{Command: nothing, Resources: tooLarge}}, 30+t.size(10_000, 100))
	day := func(n int) string { return time.Date(2030, 1, 1+n, 0, 0, 0, 0, time.UTC).Format(time.DateOnly) }
	for i := range 30 * t.size(1000, 10) {
		specs[i%30].Locks = append(specs[i%30].Locks, task.Lock{Name: "table", Interval: day(i) + "/" + day(i+1)})
	}
	for i := 30; i < len(specs); i++ {
		specs[i].Locks = []task.Lock{{Name: "busy"}}
	}
	unrelated := func() (time.Duration, error) {
		return t.cost(func() (err error) {
			for i := 0; i < t.size(300, 3) && err == nil; i++ {
				_, err = t.call(ctx, "second", http.MethodPost, "/v1/tasks?wait=1m", `{"command": ["/bin/true"], "locks": [{"name": "other"}]}`)
			}
			return err
		})
	}
	before, beforeErr := unrelated()
	_, intervalsErr := t.first.SubmitBatch(ctx, specs[:30])
	_, waitersErr := t.first.SubmitBatch(ctx, specs[30:])
	after, afterErr := unrelated()
	t.addRatio("Tasks with an unrelated lock, beside those against alone: the coordinator's CPU", after, before, 1.5)
	return errors.Join(beforeErr, intervalsErr, waitersErr, afterErr)
}

// nestCommand makes this program a task that nests so many directories, and gives the first as its result.
const nestCommand = "nest"

func nest(depth string) error {
	n, err := strconv.Atoi(depth)
	top, topErr := filepath.Abs("d")
	err = errors.Join(err, topErr, os.WriteFile(os.Getenv("TASK_RESULT"), []byte(strconv.Quote(top)), 0o600))
	for i := 0; i < n && err == nil; i++ {
		err = errors.Join(os.Mkdir("d", 0o700), os.Chdir("d"))
	}
	return err
}

func (t *trial) nestDirectories(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	body, _ := json.Marshal(task.Spec{Command: []string{self, nestCommand, strconv.Itoa(t.size(21_000, 3000))}})
	reply, err := t.call(ctx, "first", http.MethodPost, "/v1/tasks?wait=5m", string(body))
	var status struct {
		State  task.State
		Result string
	}
	if err = cmp.Or(err, json.Unmarshal(reply, &status)); err != nil || status.State != task.Success {
		return errors.Join(err, fmt.Errorf("the task has not succeeded: %s", reply))
	}
	return await(ctx, func() (bool, error) {
		_, err := os.Lstat(status.Result)
		return errors.Is(err, os.ErrNotExist), nil
	})
}
