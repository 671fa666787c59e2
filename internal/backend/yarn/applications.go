package yarn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tasktier/tasktier/internal/backend/managed"
	"github.com/tasktier/tasktier/internal/backend/script"
	"github.com/tasktier/tasktier/task"
)

// withdrawal is the diagnostics of an application that Withdraw killed.
const withdrawal = "withdrawn by Tasktier"

// application is a part of the API's application object.
type application struct {
	ID, Name, State, Diagnostics          string
	StartedTime, LaunchTime, FinishedTime int64
	// AMContainerLogs is the URL of a page about the container, once there is one.
	AMContainerLogs string
	ApplicationTags string
	Progress        float64
}

// window narrows listings to the applications that matter, since YARN remembers a thousand or more
// that have finished, with kilobytes of diagnostics each, and its API has no pages.
type window struct {
	mu sync.Mutex
	// from is the time, on the ResourceManager's clock, of the oldest submission to list.
	from     int64
	released map[string]bool
}

func (w *window) release(id string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.released == nil {
		w.released = map[string]bool{}
	}
	w.released[id] = true
}

// advance takes a listing, oldest first. It stays a minute behind, for submissions that show late.
func (w *window) advance(listed []application) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.from = 0
	for _, app := range listed {
		if w.from = max(app.StartedTime-time.Minute.Milliseconds(), 0); !w.released[app.ID] || !app.final() {
			break
		}
	}
	ids := map[string]bool{}
	for _, app := range listed {
		ids[app.ID] = true
	}
	maps.DeleteFunc(w.released, func(id string, _ bool) bool { return !ids[id] })
}

// List asks for the applications that have the owner's tag.
func (m *Manager) List(ctx context.Context) ([]managed.Unit, error) {
	// A ResourceManager that is starting answers before it has recovered its applications.
	var info struct{ ClusterInfo struct{ HAState string } }
	if err := m.rest.call(ctx, http.MethodGet, "/ws/v1/cluster/info", nil, &info); err != nil {
		return nil, err
	} else if info.ClusterInfo.HAState == "INITIALIZING" {
		return nil, errors.New("the ResourceManager is starting")
	}
	m.window.mu.Lock()
	query := fmt.Sprintf("?applicationTags=%s&deSelects=resourceRequests&startedTimeBegin=%d", m.owner, m.window.from)
	m.window.mu.Unlock()
	var reply struct{ Apps struct{ App []application } }
	if err := m.rest.call(ctx, http.MethodGet, apps+query, nil, &reply); err != nil {
		return nil, err
	}
	listed := reply.Apps.App
	slices.SortFunc(listed, func(a, b application) int { return cmp.Compare(a.StartedTime, b.StartedTime) })
	m.window.advance(listed)
	var units []managed.Unit
	for _, app := range listed {
		if task.CheckName("name", app.Name) == nil {
			units = append(units, app.unit())
		}
	}
	return units, nil
}

func (a application) final() bool {
	return a.State == "FINISHED" || a.State == "FAILED" || a.State == "KILLED"
}

func (a application) unit() managed.Unit {
	u := managed.Unit{Name: a.Name, ID: a.ID, Address: a.AMContainerLogs, Message: a.Diagnostics}
	if a.LaunchTime > 0 {
		u.StartedAt = time.UnixMilli(a.LaunchTime)
	}
	placed := a.AMContainerLogs != "" || a.LaunchTime > 0 || strings.Contains(a.Diagnostics, "AM Container for")
	switch {
	case a.final() && placed:
		u.State, u.Ending = managed.Ended, a.ending()
	case a.final():
		u.State = managed.Withdrawn
	case a.LaunchTime > 0:
		u.State = managed.Running
	case placed:
		u.State = managed.Starting
	default:
		u.State = managed.Queued
	}
	if placed && slices.Contains(strings.Split(a.ApplicationTags, ","), masterTag) {
		u = a.withMaster(u)
	}
	if a.FinishedTime > 0 {
		u.Ending.FinishedAt = time.UnixMilli(a.FinishedTime)
	}
	return u
}

// ending reads the diagnostics, which are all that the API says of how a container ended.
func (a application) ending() managed.Ending {
	imposed := func(reason task.Reason) managed.Ending {
		return managed.Imposed(reason, "YARN says: "+managed.Clip(a.Diagnostics))
	}
	// The tail of the task's own stderr comes last, and may say anything.
	own, _, _ := strings.Cut(a.Diagnostics, "bytes of stderr")
	says := func(pattern string) bool { return regexp.MustCompile("(?i)" + pattern).MatchString(own) }
	// The negative codes are those of YARN's ContainerExitStatus. That of a script which outlived
	// SIGTERM replaces them, so the words count too.
	exited := func(codes string) bool { return says(`exited with +exitCode: (` + codes + `)\b`) }
	switch {
	case a.State == "KILLED" && says(withdrawal):
		return managed.Imposed(task.ReasonPreempted, "it was withdrawn just as YARN placed it, and may have started")
	case a.State == "KILLED":
		return imposed(task.ReasonTerminated)
	case exited("0"):
		return managed.Exited(0)
	case exited("-103|-104"), says(`beyond (the )?'?(physical|virtual)'? memory limit`):
		return imposed(task.ReasonOutOfMemory)
	case exited("-102|-108"):
		return imposed(task.ReasonPreempted)
	case exited("-101|-1000"):
		return imposed(task.ReasonNodeFault)
	case exited("1"):
		if end := script.Judge(own, managed.Ending{}); end.State != "" && (!end.Imposed || !says("container killed")) {
			return end
		}
	case says(`ApplicationMaster for attempt \S+ timed out`):
		return managed.Imposed(task.ReasonTimeout, "YARN ended it for sending no heartbeat within "+expiryKey)
	}
	return imposed(task.ReasonLost)
}

// resource is the API's amount of resources.
type resource struct {
	MiB   int64 `json:"memory"`
	Cores int64 `json:"vCores"`
}

func (r resource) amount() task.Resources {
	return task.Resources{MilliCPU: r.Cores * 1000, Memory: r.MiB << 20}
}

// Nodes lists the NodeManagers that are running.
func (m *Manager) Nodes(ctx context.Context) ([]task.Resources, error) {
	var reply struct {
		Nodes struct {
			Node []struct{ UsedMemoryMB, AvailMemoryMB, UsedVirtualCores, AvailableVirtualCores int64 }
		}
	}
	err := m.rest.call(ctx, http.MethodGet, "/ws/v1/cluster/nodes?states=RUNNING", nil, &reply)
	nodes := []task.Resources{}
	for _, n := range reply.Nodes.Node {
		nodes = append(nodes, resource{MiB: n.UsedMemoryMB + n.AvailMemoryMB, Cores: n.UsedVirtualCores + n.AvailableVirtualCores}.amount())
	}
	return nodes, err
}
