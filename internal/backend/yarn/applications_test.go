package yarn

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"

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
	m, err := New(Config{URLs: []string{server.URL}}, "owner", slog.Default())
	if err != nil {
		t.Fatal(err)
	}
	if units, err := m.List(t.Context()); err == nil {
		t.Errorf("its empty answer was believed: %v", units)
	}
}
