package yarn

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/backend/managed"
	"github.com/tasktier/tasktier/task"
)

// Which of these a real NodeManager gives depends on a race between the script and its SIGKILL.
func TestAKillIsNotTakenForTheTasksOwnEnd(t *testing.T) {
	const stopped = "\nLast 4096 bytes of prelaunch.err :\ntasktier-end 1 stopped exit 0\nLast 4096 bytes of stderr :\n"
	for diagnostics, want := range map[string]task.Reason{
		"exited with  exitCode: -104": task.ReasonOutOfMemory,
		"exited with  exitCode: 1\nis running 5B beyond the 'PHYSICAL' memory limit." + stopped: task.ReasonOutOfMemory,
		"exited with  exitCode: 1\nContainer Killed on Shutdown" + stopped:                      task.ReasonLost,
		"exited with  exitCode: -100":  task.ReasonLost,
		"exited with  exitCode: -1000": task.ReasonNodeFault,
		"exited with  exitCode: -102":  task.ReasonPreempted,
		"exited with  exitCode: 1\ntasktier-end 1 own exit 2\nLast 4096 bytes of stderr :\nbeyond physical memory limits": task.ReasonExitCode,
	} {
		if got := (application{State: "FAILED", Diagnostics: diagnostics}).ending(); got.Reason != want {
			t.Errorf("%q gave %+v, not %s", diagnostics, got, want)
		}
	}
}

func TestAResourceManagerThatIsRecoveringIsAnOutage(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"clusterInfo": {"haState": "INITIALIZING"}, "apps": {}}`)
	}))
	defer server.Close()
	m, err := New(Config{URLs: []string{server.URL}}, "owner")
	if err != nil {
		t.Fatal(err)
	}
	if units, err := m.List(t.Context()); err == nil {
		t.Errorf("its empty answer was believed: %v", units)
	}
}

func TestAStandbyThatKnowsOfNoActiveIsPassedOver(t *testing.T) {
	standby := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "Can not find any active RM. Will retry in next 1 seconds.", http.StatusTemporaryRedirect)
	}))
	defer standby.Close()
	active := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"nodes": {"node": [{"availMemoryMB": 1}]}}`)
	}))
	defer active.Close()
	m, err := New(Config{URLs: []string{standby.URL, active.URL}}, "owner")
	if err != nil {
		t.Fatal(err)
	}
	if nodes, err := m.Nodes(t.Context()); err != nil || len(nodes) != 1 {
		t.Errorf("it gave %v, %v", nodes, err)
	}
}

func TestLogsThatWereAggregatedAwayAreNotTakenForSilence(t *testing.T) {
	node := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasSuffix(r.URL.Path, "/logs/prelaunch.out") && !strings.Contains(r.URL.Path, "/gone/"):
			fmt.Fprint(w, "LogLength:0\nLogContents:\n")
		case strings.Contains(r.URL.Path, "/served/"):
			fmt.Fprint(w, "Can not find any log file matching the pattern: [result]\n")
		default:
			http.NotFound(w, r)
		}
	}))
	defer node.Close()
	m := &Manager{rest: &rest{client: node.Client()}}
	for container, want := range map[string]error{"kept": nil, "served": nil, "gone": errLogsGone} {
		u := managed.Unit{State: managed.Ended, StartedAt: time.Now(), Address: node.URL + "/node/containerlogs/" + container + "/user"}
		if _, err := m.Outcome(t.Context(), u); !errors.Is(err, want) {
			t.Errorf("%s gave %v, not %v", container, err, want)
		}
	}
}
