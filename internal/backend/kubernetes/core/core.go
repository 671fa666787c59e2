// Package core has the fields of Kubernetes' core/v1 objects that the runner reads or writes, under
// the same names. The official package would cost every idle node master megabytes of memory.
package core

import (
	"k8s.io/apimachinery/pkg/api/resource"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// List is one page of objects.
type List[T Pod | Node] struct {
	meta.ListMeta `json:"metadata"`
	Items         []T `json:"items"`
}

// Pod is a pod.
type Pod struct {
	meta.ObjectMeta `json:"metadata"`
	Spec            PodSpec   `json:"spec"`
	Status          PodStatus `json:"status,omitzero"`
}

// PodSpec is what a pod should be.
type PodSpec struct {
	Containers                    []Container       `json:"containers"`
	InitContainers                []struct{}        `json:"initContainers,omitempty"`
	EphemeralContainers           []struct{}        `json:"ephemeralContainers,omitempty"`
	Tolerations                   []Toleration      `json:"tolerations,omitempty"`
	Volumes                       []Volume          `json:"volumes,omitempty"`
	NodeName                      string            `json:"nodeName,omitempty"`
	NodeSelector                  map[string]string `json:"nodeSelector,omitempty"`
	RestartPolicy                 string            `json:"restartPolicy,omitempty"`
	ServiceAccountName            string            `json:"serviceAccountName,omitempty"`
	HostPID                       bool              `json:"hostPID,omitempty"`
	TerminationGracePeriodSeconds *int64            `json:"terminationGracePeriodSeconds,omitempty"`
	ActiveDeadlineSeconds         *int64            `json:"activeDeadlineSeconds,omitempty"`
	AutomountServiceAccountToken  *bool             `json:"automountServiceAccountToken,omitempty"`
	EnableServiceLinks            *bool             `json:"enableServiceLinks,omitempty"`
	ShareProcessNamespace         *bool             `json:"shareProcessNamespace,omitempty"`
}

// Container is one of a pod's.
type Container struct {
	Name                     string        `json:"name"`
	Image                    string        `json:"image"`
	Command                  []string      `json:"command"`
	Args                     []string      `json:"args"`
	WorkingDir               string        `json:"workingDir"`
	Env                      []EnvVar      `json:"env"`
	VolumeMounts             []VolumeMount `json:"volumeMounts"`
	Resources                Resources     `json:"resources"`
	TerminationMessagePath   string        `json:"terminationMessagePath"`
	TerminationMessagePolicy string        `json:"terminationMessagePolicy"`
}

// EnvVar has a Value, or says where to get one.
type EnvVar struct {
	Name      string       `json:"name"`
	Value     string       `json:"value,omitempty"`
	ValueFrom EnvVarSource `json:"valueFrom,omitzero"`
}

// EnvVarSource has one of its fields set.
type EnvVarSource struct {
	FieldRef struct {
		FieldPath string `json:"fieldPath"`
	} `json:"fieldRef,omitzero"`
	SecretKeyRef struct {
		Name string `json:"name"`
		Key  string `json:"key"`
	} `json:"secretKeyRef,omitzero"`
}

// Volume is an empty directory, or files from a secret.
type Volume struct {
	Name     string    `json:"name"`
	EmptyDir *struct{} `json:"emptyDir,omitempty"`
	Secret   struct {
		SecretName string      `json:"secretName"`
		Items      []KeyToPath `json:"items"`
	} `json:"secret,omitzero"`
}

// KeyToPath makes a file of one key of a secret.
type KeyToPath struct {
	Key  string `json:"key"`
	Path string `json:"path"`
}

// VolumeMount is where a container has a volume.
type VolumeMount struct {
	Name      string `json:"name"`
	MountPath string `json:"mountPath"`
}

// Resources is what a container asks for.
type Resources struct {
	Requests ResourceList `json:"requests"`
	Limits   ResourceList `json:"limits"`
}

// ResourceList is amounts, by name.
type ResourceList map[string]*resource.Quantity

// PodStatus is what a pod is.
type PodStatus struct {
	Phase, Reason, Message string
	Conditions             []Condition
	ContainerStatuses      []ContainerStatus
}

// Condition is one of a pod's or a node's.
type Condition struct {
	Type, Status, Reason, Message string
	LastTransitionTime            meta.Time
}

// ContainerStatus is what a container is.
type ContainerStatus struct {
	Name  string
	State ContainerState
}

// ContainerState has at most one of its fields set.
type ContainerState struct {
	Waiting    *struct{ Reason, Message string }
	Running    *struct{ StartedAt meta.Time }
	Terminated *ContainerStateTerminated
}

// ContainerStateTerminated is how a container ended.
type ContainerStateTerminated struct {
	ExitCode              int
	Reason, Message       string
	StartedAt, FinishedAt meta.Time
}

// Secret is a secret.
type Secret struct {
	meta.ObjectMeta `json:"metadata"`
	Immutable       bool              `json:"immutable"`
	Data            map[string][]byte `json:"data"`
}

// Taint keeps pods off a node.
type Taint struct{ Key, Value, Effect string }

// Toleration lets a pod past the taints that it matches.
type Toleration struct{ Key, Operator, Value, Effect string }

// Matches reports whether it lets a pod past this taint.
func (t Toleration) Matches(taint Taint) bool {
	return (t.Effect == "" || t.Effect == taint.Effect) && (t.Key == "" || t.Key == taint.Key) && (t.Operator == "Exists" || t.Value == taint.Value)
}

// Node is a node.
type Node struct {
	Spec struct {
		Unschedulable bool
		Taints        []Taint
	}
	Status struct {
		Conditions  []Condition
		Allocatable ResourceList
	}
}
