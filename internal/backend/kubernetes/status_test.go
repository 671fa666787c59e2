package kubernetes

import (
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/tasktier/tasktier/internal/backend/kubernetes/core"
	"github.com/tasktier/tasktier/internal/backend/managed"
	"github.com/tasktier/tasktier/task"
)

// These are the endings that one real node cannot be made to show.
func TestEndingsOfLostAndPressedNodes(t *testing.T) {
	const (
		bound   = "spec: {nodeName: n1}\n"
		running = "containerStatuses: [{name: task, state: {running: {}}}]"
		killed  = "containerStatuses: [{name: task, state: {terminated: {exitCode: 137, reason: ContainerStatusUnknown}}}]"
	)
	for _, c := range []struct {
		pod    string
		state  managed.State
		reason task.Reason
	}{
		{bound + "status: {phase: Unknown, " + running + "}", managed.Running, ""},
		{bound + "metadata: {deletionTimestamp: '2030-01-01T00:09:30Z'}\nstatus: {phase: Running, " + running + "}", managed.Dying, ""},
		{bound + "metadata: {deletionTimestamp: '2030-01-01T00:00:00Z'}\nstatus: {phase: Running, " + running + "}", managed.Ended, task.ReasonLost},
		{bound + "status: {phase: Failed, conditions: [{type: DisruptionTarget, status: 'True', reason: DeletionByPodGC}], " + running + "}", managed.Ended, task.ReasonLost},
		{bound + "status: {phase: Failed, conditions: [{type: DisruptionTarget, status: 'True', reason: PreemptionByScheduler}]}", managed.Ended, task.ReasonPreempted},
		{bound + "status: {phase: Failed, reason: Evicted, " + killed + "}", managed.Ended, task.ReasonPreempted},
		{bound + "status: {phase: Failed, reason: Evicted, message: 'Pod was rejected: The node had condition: [DiskPressure].'}", managed.Ended, task.ReasonPreempted},
		{bound + "status: {phase: Failed, reason: Evicted, message: 'Container task exceeded its local ephemeral storage limit 1Mi.', " + killed + "}", managed.Ended, task.ReasonSignal},
		{bound + "status: {phase: Failed, reason: Evicted, message: 'Usage of EmptyDir volume v exceeds the limit 1Mi.', " + killed + "}", managed.Ended, task.ReasonSignal},
		{bound + "status: {phase: Failed, reason: Evicted, message: 'Pod ephemeral local storage usage exceeds the total limit of containers 1Mi.'}", managed.Ended, task.ReasonSignal},
		{bound + "status: {phase: Failed, " + killed + "}", managed.Ended, task.ReasonLost},
		{bound + "status: {phase: Failed, reason: UnexpectedAdmissionError}", managed.Ended, task.ReasonNodeFault},
		{bound + "status: {phase: Failed, reason: OutOfcpu}", managed.Withdrawn, ""},
	} {
		var pod core.Pod
		if err := yaml.UnmarshalStrict([]byte(c.pod), &pod); err != nil {
			t.Fatal(err)
		}
		u := entryOf(&pod).at(time.Date(2030, 1, 1, 0, 10, 0, 0, time.UTC))
		if u.State != c.state || u.Ending.Reason != c.reason || u.Ending.ExitCode != nil {
			t.Errorf("%s\ngave %+v", c.pod, u)
		}
	}
}

func TestAResultThatTheKubeletCutIsNotTaken(t *testing.T) {
	pod := &core.Pod{Spec: core.PodSpec{Containers: make([]core.Container, 2), InitContainers: make([]struct{}, 2)}}
	if end := endingOf(pod, &core.ContainerStateTerminated{Message: strings.Repeat("7", 3072)}); end.Result != nil || !strings.Contains(end.Message, "4 containers") {
		t.Errorf("a number that was cut gave %d bytes, and %q", len(end.Result), end.Message)
	}
	if end := endingOf(pod, &core.ContainerStateTerminated{Message: strings.Repeat("7", 3071)}); len(end.Result) != 3071 {
		t.Errorf("a whole result gave %q", end.Message)
	}
}
