package kubernetes

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tasktier/tasktier/internal/backend/kubernetes/core"
	"github.com/tasktier/tasktier/internal/backend/managed"
	"github.com/tasktier/tasktier/task"
)

const (
	ownerLabel     = "tasktier/owner"
	nameAnnotation = "tasktier/attempt"
	finalizer      = "tasktier/result"
	containerName  = "task"
	workVolume     = "tasktier-work"
	filesVolume    = "tasktier-files"
	workDir        = "/tasktier/work"
	filesDir       = "/tasktier/files"
	// pullAllowance is what a pod's own deadline allows for starting.
	pullAllowance = 15 * time.Minute
	// stopDeadline is the deadline, in seconds, of a pod that Signal has stopped.
	stopDeadline = 1
)

// podName is the same for every try, so the server refuses a second pod for one attempt.
func (m *Manager) podName(name string) string {
	readable := strings.Map(func(r rune) rune {
		if r == '.' || r == '_' {
			return '-'
		}
		return r
	}, strings.ToLower(name[:min(len(name), 30)]))
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s-%s-%x", m.owner, readable, sum[:8])
}

// describe returns what w adds to the template, and its secret if it needs one.
func (m *Manager) describe(w managed.Work) (*core.Pod, *core.Secret, error) {
	given := m.template.Spec
	pod := &core.Pod{
		ObjectMeta: meta.ObjectMeta{
			Name: m.podName(w.Attempt), Labels: map[string]string{ownerLabel: m.owner}, Annotations: map[string]string{nameAnnotation: w.Attempt},
		},
		Spec: core.PodSpec{
			Containers:                    []core.Container{m.container(w)},
			Volumes:                       []core.Volume{{Name: workVolume, EmptyDir: &struct{}{}}},
			RestartPolicy:                 "Never",
			TerminationGracePeriodSeconds: new(int64((w.KillGrace + time.Second - 1) / time.Second)),
			AutomountServiceAccountToken:  cmp.Or(given.AutomountServiceAccountToken, new(given.ServiceAccountName != "")),
			EnableServiceLinks:            cmp.Or(given.EnableServiceLinks, new(false)),
			// Otherwise the command is process 1, which SIGTERM does not end.
			ShareProcessNamespace: cmp.Or(given.ShareProcessNamespace, new(!given.HostPID)),
		},
	}
	if pod.Spec.Containers[0].Image == "" {
		return nil, nil, managed.Never("image: the task names none, and this tier has no kubernetes.image")
	}
	if w.Properties == "" {
		pod.Finalizers = []string{finalizer}
	}
	if w.Timeout > 0 {
		pod.Spec.ActiveDeadlineSeconds = new(min(int64((w.Timeout+pullAllowance)/time.Second), 1<<31-1))
	}
	return pod, attachSecret(pod, w), nil
}

// literal keeps the kubelet from expanding $(NAME) and $$.
func literal(text string) string { return strings.ReplaceAll(text, "$", "$$") }

func (m *Manager) container(w managed.Work) core.Container {
	dir := w.Dir
	if !path.IsAbs(dir) {
		dir = path.Join(workDir, dir)
	}
	c := core.Container{
		Name: containerName, Image: cmp.Or(w.Image, m.config.Image), WorkingDir: dir,
		VolumeMounts: []core.VolumeMount{{Name: workVolume, MountPath: workDir}}, Resources: m.request(w.Resources),
		// The kubelet copies up to 4 KiB of this file into the pod's status.
		TerminationMessagePath: "/dev/termination-log", TerminationMessagePolicy: "File",
	}
	if i := m.template.task(); i >= 0 {
		c.Image = cmp.Or(c.Image, m.template.Spec.Containers[i].Image)
	}
	for _, word := range w.Command {
		c.Command = append(c.Command, literal(word))
	}
	env := map[string]string{}
	maps.Copy(env, w.Env)
	env["TASK_DIR"], env["TASK_RESULT"] = workDir, c.TerminationMessagePath
	if w.Inputs != nil {
		env["TASK_INPUTS"] = filesDir + "/inputs"
	}
	if w.Upstream != nil {
		env["TASK_UPSTREAM"] = filesDir + "/upstream"
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		c.Env = append(c.Env, core.EnvVar{Name: name, Value: literal(env[name])})
	}
	if w.Properties != "" {
		address := core.EnvVar{Name: "POD_IP"}
		address.ValueFrom.FieldRef.FieldPath = "status.podIP"
		c.Env = append(c.Env, address)
	}
	return c
}

// request limits all but CPU, of which a task may use what is spare.
func (m *Manager) request(needs task.Resources) core.Resources {
	limits := core.ResourceList{}
	if needs.Memory > 0 {
		limits["memory"] = resource.NewQuantity(needs.Memory, resource.BinarySI)
	}
	for name, units := range needs.Named {
		if units > 0 {
			limits[cmp.Or(m.config.ResourceNames[name], name)] = resource.NewQuantity(units, resource.DecimalSI)
		}
	}
	requests := maps.Clone(limits)
	requests["cpu"] = resource.NewMilliQuantity(needs.MilliCPU, resource.DecimalSI)
	return core.Resources{Requests: requests, Limits: limits}
}

func attachSecret(pod *core.Pod, w managed.Work) *core.Secret {
	if w.Inputs == nil && w.Upstream == nil && len(w.Secrets) == 0 {
		return nil
	}
	secret := &core.Secret{
		ObjectMeta: meta.ObjectMeta{Name: pod.Name, Labels: pod.Labels},
		Immutable:  true,
		Data:       map[string][]byte{"inputs": append([]byte{}, w.Inputs...), "upstream": append([]byte{}, w.Upstream...)},
	}
	c := &pod.Spec.Containers[0]
	for name, value := range w.Secrets {
		secret.Data[name] = []byte(value)
		variable := core.EnvVar{Name: name}
		variable.ValueFrom.SecretKeyRef.Name, variable.ValueFrom.SecretKeyRef.Key = secret.Name, name
		c.Env = append(c.Env, variable)
	}
	files := core.Volume{Name: filesVolume}
	files.Secret.SecretName, files.Secret.Items = secret.Name, []core.KeyToPath{{Key: "inputs", Path: "inputs"}, {Key: "upstream", Path: "upstream"}}
	pod.Spec.Volumes = append(pod.Spec.Volumes, files)
	c.VolumeMounts = append(c.VolumeMounts, core.VolumeMount{Name: filesVolume, MountPath: filesDir})
	return secret
}
