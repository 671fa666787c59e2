package kubernetes

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tasktier/tasktier/internal/backend/kubernetes/core"
	"github.com/tasktier/tasktier/internal/backend/managed"
	"github.com/tasktier/tasktier/task"
)

// noSecret is the Address of a unit that is known to have no secret.
const noSecret = "pod"

// deadNodeAfter is how long after its deletion was due a pod may linger before it counts as lost.
const deadNodeAfter = time.Minute

// podMessageBytes is what the kubelet shares out evenly among the termination logs of a pod's containers.
const podMessageBytes = 12 << 10

// stuckReasons are those for which a container waits that are the task's own fault.
var stuckReasons = []string{"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError", "CreateContainerError"}

// entry is what is kept of a pod.
type entry struct {
	unit managed.Unit
	// lostAt, unless zero, is when a pod that is being deleted and has not ended is given up.
	lostAt time.Time
}

func (e entry) at(now time.Time) managed.Unit {
	if e.unit.State.Live() && !e.lostAt.IsZero() && now.After(e.lostAt) {
		e.unit.State, e.unit.Ending = managed.Ended, managed.Imposed(task.ReasonLost, "its pod was deleted, and its node does not answer")
	}
	return e.unit
}

func entryOf(pod *core.Pod) entry {
	e := entry{unit: unitOf(pod)}
	if pod.DeletionTimestamp != nil {
		e.lostAt = pod.DeletionTimestamp.Add(deadNodeAfter)
	}
	return e
}

func unitOf(pod *core.Pod) managed.Unit {
	u := managed.Unit{Name: pod.Annotations[nameAnnotation], ID: pod.Name}
	if !slices.ContainsFunc(pod.Spec.Volumes, func(v core.Volume) bool { return v.Name == filesVolume }) {
		u.Address = noSecret
	}
	var state core.ContainerState
	if i := slices.IndexFunc(pod.Status.ContainerStatuses, func(c core.ContainerStatus) bool { return c.Name == containerName }); i >= 0 {
		state = pod.Status.ContainerStatuses[i].State
	}
	over := pod.Status.Phase == "Succeeded" || pod.Status.Phase == "Failed"
	switch {
	case pod.Spec.NodeName == "" && (over || pod.DeletionTimestamp != nil):
		u.State = managed.Withdrawn
	case pod.Spec.NodeName == "":
		u.State, u.Message = managed.Queued, condition(pod, "PodScheduled").Message
	case over && strings.HasPrefix(pod.Status.Reason, "OutOf") && state.Terminated == nil && state.Running == nil:
		// The kubelet had less room than the scheduler thought.
		u.State, u.Message = managed.Withdrawn, pod.Status.Message
	case over || (state.Terminated != nil && len(pod.Spec.Containers) > 1):
		u.State, u.Ending = managed.Ended, endingOf(pod, state.Terminated)
	case state.Running != nil || state.Terminated != nil:
		if u.State = managed.Running; pod.DeletionTimestamp != nil || stopped(pod) {
			u.State = managed.Dying
		}
	case state.Waiting != nil:
		if u.State, u.Message = managed.Starting, state.Waiting.Reason+": "+state.Waiting.Message; slices.Contains(stuckReasons, state.Waiting.Reason) {
			u.State = managed.Stuck
		}
	default:
		u.State = managed.Starting
	}
	if state.Running != nil {
		u.StartedAt = state.Running.StartedAt.Time
	} else if state.Terminated != nil && state.Terminated.StartedAt.Unix() > 0 {
		u.StartedAt = state.Terminated.StartedAt.Time
	}
	return u
}

func stopped(pod *core.Pod) bool {
	return pod.Spec.ActiveDeadlineSeconds != nil && *pod.Spec.ActiveDeadlineSeconds == stopDeadline
}

func condition(pod *core.Pod, kind string) core.Condition {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return core.Condition{}
}

// endingOf takes the container's end, which may be nil.
func endingOf(pod *core.Pod, exit *core.ContainerStateTerminated) managed.Ending {
	known := exit != nil && exit.Reason != "ContainerStatusUnknown"
	if known && (exit.Reason == "StartError" || exit.Reason == "ContainerCannotRun") {
		return managed.Failed(task.ReasonStartFailed, managed.Clip(exit.Message))
	}
	end, imposed := interruption(pod, exit)
	switch {
	case imposed:
	case !known:
		end = managed.Imposed(task.ReasonLost, "Kubernetes does not know how it ended")
		if pod.Status.Reason != "" {
			end = managed.Imposed(task.ReasonNodeFault, managed.Clip(pod.Status.Reason+": "+pod.Status.Message))
		}
	case exit.Reason == "OOMKilled" && exit.ExitCode != 0:
		end = managed.Failed(task.ReasonOutOfMemory, "killed for using more than its memory")
	default:
		end = managed.Exited(exit.ExitCode)
	}
	if known {
		end.FinishedAt = exit.FinishedAt.Time
		containers := len(pod.Spec.Containers) + len(pod.Spec.InitContainers) + len(pod.Spec.EphemeralContainers)
		if most := podMessageBytes / max(containers, 1); most < task.MaxResultBytes && len(exit.Message) >= most {
			end.IgnoreResult(fmt.Sprintf("in a pod of %d containers Kubernetes cuts it at %d bytes; write less, or use at most three containers", containers, most))
		} else {
			end.SetResult([]byte(exit.Message))
		}
	}
	return end
}

// overOwnDisk reads an eviction's message. The lack of a DisruptionTarget is not enough: a pod that a
// pressed node turns away has none either.
func overOwnDisk(message string) bool {
	return regexp.MustCompile(`exceeds the (total )?limit|exceeded its local ephemeral storage limit`).MatchString(message)
}

// interruption finds what cut a pod short. That counts even if the command then exited with 0.
func interruption(pod *core.Pod, exit *core.ContainerStateTerminated) (end managed.Ending, found bool) {
	// A pod that had finished may be deleted or evicted later.
	alive := func(at time.Time) bool {
		return exit == nil || exit.FinishedAt.IsZero() || !exit.FinishedAt.Time.Before(at)
	}
	disruption := condition(pod, "DisruptionTarget")
	disrupted := disruption.Status == "True" && alive(disruption.LastTransitionTime.Time)
	switch {
	case pod.Status.Reason == "DeadlineExceeded" && stopped(pod):
		return managed.Imposed(task.ReasonTerminated, "it was stopped"), true
	case pod.Status.Reason == "DeadlineExceeded":
		return managed.Imposed(task.ReasonTimeout, pod.Status.Message), true
	case pod.Status.Reason == "Evicted" && disruption.Status != "True" && overOwnDisk(pod.Status.Message):
		end = managed.Failed(task.ReasonSignal, "evicted for passing its own disk limit: "+managed.Clip(pod.Status.Message))
		end.Signal = int(syscall.SIGKILL)
		return end, true
	case pod.Status.Reason == "Evicted":
		return managed.Imposed(task.ReasonPreempted, managed.Clip(pod.Status.Message)), true
	case disrupted && (disruption.Reason == "DeletionByPodGC" || disruption.Reason == "DeletionByTaintManager"):
		return managed.Imposed(task.ReasonLost, managed.Clip(disruption.Message)), true
	case disrupted:
		return managed.Imposed(task.ReasonPreempted, managed.Clip(disruption.Message)), true
	case pod.DeletionTimestamp != nil:
		asked := pod.DeletionTimestamp.Time
		if grace := pod.DeletionGracePeriodSeconds; grace != nil {
			asked = asked.Add(-time.Duration(*grace) * time.Second)
		}
		return managed.Imposed(task.ReasonPreempted, "its pod was deleted"), alive(asked)
	}
	return end, false
}
