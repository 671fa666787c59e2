package e2e

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
)

// init makes this binary a service's instance, when it is run as one: it answers every request with a status.
func init() {
	var status int
	if _, err := fmt.Sscan(os.Getenv("INSTANCE_ANSWERS"), &status); err == nil {
		answer := func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }
		fmt.Println(http.ListenAndServe("127.0.0.1:"+os.Getenv("TASK_PORT_HTTP"), http.HandlerFunc(answer)))
		os.Exit(1)
	}
}

func webService(t *testing.T, replicas, answers int) task.Service {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	// A check may take as long as its interval, so a busy machine fails none. The first ones come sooner.
	health := &task.Health{Port: "http", Path: "/healthz", Interval: task.Duration(20 * time.Second)}
	return task.Service{Name: "web", Replicas: &replicas, Health: health, Task: task.Spec{
		Command: []string{self}, Env: map[string]string{"INSTANCE_ANSWERS": fmt.Sprint(answers)},
		Ports: []string{"http"}, Resources: task.Request{MilliCPU: 100},
	}}
}

func awaitService(t *testing.T, d *harness.Daemon, what string, holds func(task.ServiceStatus) bool) (status task.ServiceStatus) {
	t.Helper()
	c := harness.Client(d)
	harness.Eventually(t, what, func() bool {
		var err error
		if status, err = c.Service(t.Context(), "web"); err != nil {
			t.Fatal(err)
		}
		return holds(status)
	})
	return status
}

// deployService returns the instances, once the service is ready.
func deployService(t *testing.T, d *harness.Daemon, service task.Service) []task.Instance {
	t.Helper()
	if _, err := harness.Client(d).PutService(t.Context(), service); err != nil {
		t.Fatal(err)
	}
	return awaitService(t, d, "the service is ready", func(s task.ServiceStatus) bool { return s.State == task.ServiceReady }).Instances
}

func TestInstancesAreFoundRestartedAndScaled(t *testing.T) {
	t.Parallel()
	coordinator := zoneOfTwo(t)
	first := deployService(t, coordinator, webService(t, 1, http.StatusAccepted))[0]
	reply, err := http.Get("http://" + first.Addresses["http"])
	if err != nil {
		t.Fatal(err)
	}
	reply.Body.Close()
	equal(t, "the instance's answer", reply.StatusCode, http.StatusAccepted)

	pid := coordinator.Await(first.Task, task.Running).PID
	equal(t, "the instances", len(deployService(t, coordinator, webService(t, 2, http.StatusAccepted))), 2)
	equal(t, "the instances", len(deployService(t, coordinator, webService(t, 1, http.StatusAccepted))), 1)
	if now := coordinator.Await(first.Task, task.Running).PID; now != pid || pid == 0 {
		t.Fatalf("scaling changed the first instance's pid from %d to %d", pid, now)
	}

	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	again := awaitService(t, coordinator, "the instance is back", func(s task.ServiceStatus) bool {
		return s.State == task.ServiceReady && s.Instances[0].Restarts == 1
	}).Instances[0]
	equal(t, "its task and node", again.Task+" "+again.Node, first.Task+" "+first.Node)
}

func TestARollThatFailsItsCheckHaltsWithTheOldInstancesServing(t *testing.T) {
	t.Parallel()
	f, coordinator, _ := pair(t)
	old := jsonOf(deployService(t, coordinator, webService(t, 2, http.StatusOK)))
	sick := webService(t, 2, http.StatusServiceUnavailable)
	sick.Health.Grace = task.Duration(300 * time.Millisecond)
	coordinator.Do("PUT", "/v1/services/web", jsonOf(sick)).Want(200)

	output, err := f.Tierctl(coordinator, "service", "wait", "web").CombinedOutput()
	equal(t, "tierctl's end", fmt.Sprint(err), "exit status 1")
	contains(t, "what it said", string(output), "its health check failed")
	coordinator.Restart()
	awaitService(t, coordinator, "the roll is halted, with the old instances alone", func(s task.ServiceStatus) bool {
		return s.State == task.ServiceHalted && jsonOf(s.Instances) == old
	})
}

func TestADrainMovesInstancesOneAtATime(t *testing.T) {
	t.Parallel()
	coordinator := zoneOfTwo(t)
	service := webService(t, 2, http.StatusOK)
	service.Task.Placement = &task.Placement{Key: "together"}
	before := deployService(t, coordinator, service)
	equal(t, "the second instance's node", before[1].Node, before[0].Node)

	coordinator.Do("POST", "/v1/drain?evict=true&path=az/"+before[0].Node, "").Want(204)
	awaitService(t, coordinator, "the node is empty", func(s task.ServiceStatus) bool {
		if text := jsonOf(s.Instances); len(s.Instances) > 3 || strings.Count(text, `"healthy":true`) < 2 {
			t.Fatalf("the instances are %s", text)
		}
		return s.State == task.ServiceReady && !slices.ContainsFunc(s.Instances, func(i task.Instance) bool { return i.Node == before[0].Node })
	})
}
