package yarn

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/tasktier/tasktier/internal/backend/managed"
	"github.com/tasktier/tasktier/task"
)

func TestTheMasterWasCompiledFromItsSource(t *testing.T) {
	source, _ := os.ReadFile("Master.java")
	sums, err := os.ReadFile("Master.sum")
	if string(sums) != fmt.Sprintf("%x  Master.java\n%x  Master.class\n", sha256.Sum256(source), sha256.Sum256(masterClass)) {
		t.Errorf("Master.class is out of date (%v); run: go generate ./internal/backend/yarn", err)
	}
}

func TestAMastersDeathIsNotTheTasksFailure(t *testing.T) {
	for diagnostics, want := range map[string]task.Reason{
		"AM Container for a exited with  exitCode: 0":                                                    task.ReasonLost,
		"AM Container for a exited with  exitCode: -104":                                                 task.ReasonLost,
		"AM Container for a exited with  exitCode: -102":                                                 task.ReasonPreempted,
		"ApplicationMaster for attempt a timed out":                                                      task.ReasonLost,
		"AM Container for a exited with  exitCode: 1\nLast 4096 bytes of stderr :\nNoClassDefFoundError": task.ReasonNodeFault,
	} {
		if u := (application{State: "FAILED", LaunchTime: 1, ApplicationTags: "o," + masterTag, Diagnostics: diagnostics}).unit(); u.Ending.Reason != want {
			t.Errorf("%q gave %+v, not %s", diagnostics, u.Ending, want)
		}
	}
}

func TestAnApplicationOfTheFirstReleaseIsStillFollowed(t *testing.T) {
	app := application{State: "ACCEPTED", LaunchTime: 1, ApplicationTags: "o", AMContainerLogs: "http://n/node/containerlogs/c/u"}
	if u := app.unit(); u.State != managed.Running || strings.HasPrefix(u.Address, viaMaster) {
		t.Errorf("it runs as %+v", u)
	}
	app.State, app.Diagnostics = "FAILED", "AM Container for a exited with  exitCode: 0"
	if u := app.unit(); u.Ending.State != task.Success {
		t.Errorf("it ended as %+v", u)
	}
}

func TestAMasterThatIsUnregisteringMayHaveStartedNothing(t *testing.T) {
	for progress, want := range map[float64]managed.State{0: managed.Queued, 50: managed.Running, 100: managed.Starting} {
		if u := (application{State: "RUNNING", LaunchTime: 1, ApplicationTags: masterTag, Progress: progress}).unit(); u.State != want {
			t.Errorf("a progress of %v gave %+v", progress, u)
		}
	}
}

func TestAMastersLastWordsAreFoundAfterARecovery(t *testing.T) {
	const recovered, own = "Attempt recovered after RM restart", "http://n:8042/node/containerlogs/container_1_0001_01_000002"
	app := application{State: "FINISHED", LaunchTime: 1, FinishedTime: 2, ApplicationTags: masterTag, Diagnostics: recovered + own + " exited with exitCode: 0\n"}
	if u := app.unit(); u.Ending.State != task.Success || u.Address != own {
		t.Errorf("it ended as %+v", u)
	}
	app.Diagnostics = recovered
	if u := app.unit(); u.State != managed.Ended || u.Ending.Reason != task.ReasonLost || u.Ending.Withdrawn {
		t.Errorf("with no last words it ended as %+v", u)
	}
}
