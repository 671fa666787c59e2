package kubernetes

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/tasktier/tasktier/internal/runner/managed"
	"github.com/tasktier/tasktier/task"
)

const (
	ownerLabel     = "tasktier/owner"
	nameAnnotation = "tasktier/attempt"
	finalizer      = "tasktier/result"
	containerName  = "task"
	filesVolume    = "tasktier-files"
	workDir        = "/tasktier/work"
	filesDir       = "/tasktier/files"
	// pullAllowance is what a pod's own deadline allows for starting.
	pullAllowance = 15 * time.Minute
	// stopDeadline is the deadline, in seconds, of a pod that Signal has stopped.
	stopDeadline = 1
)

func readTemplate(file string) (template core.PodTemplateSpec, err error) {
	if file == "" {
		return template, nil
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return template, err
	}
	var pod core.Pod
	err = yaml.UnmarshalStrict(text, &pod)
	return core.PodTemplateSpec{ObjectMeta: meta.ObjectMeta{Labels: pod.Labels, Annotations: pod.Annotations}, Spec: pod.Spec}, err
}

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

// describe returns w's pod, and its secret if it needs one.
func (m *Manager) describe(w managed.Work) (*core.Pod, *core.Secret, error) {
	template := m.template.DeepCopy()
	pod := &core.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Name = m.podName(w.Attempt)
	meta.SetMetaDataLabel(&pod.ObjectMeta, ownerLabel, m.owner)
	meta.SetMetaDataAnnotation(&pod.ObjectMeta, nameAnnotation, w.Attempt)
	if w.Properties == "" {
		pod.Finalizers = []string{finalizer}
	}
	spec := &pod.Spec
	spec.RestartPolicy = core.RestartPolicyNever
	spec.TerminationGracePeriodSeconds = new(int64((w.KillGrace + time.Second - 1) / time.Second))
	if w.Timeout > 0 {
		spec.ActiveDeadlineSeconds = new(min(int64((w.Timeout+pullAllowance)/time.Second), 1<<31-1))
	}
	spec.AutomountServiceAccountToken = cmp.Or(spec.AutomountServiceAccountToken, new(spec.ServiceAccountName != ""))
	spec.EnableServiceLinks = cmp.Or(spec.EnableServiceLinks, new(false))
	// Otherwise the command is process 1, which SIGTERM does not end.
	spec.ShareProcessNamespace = cmp.Or(spec.ShareProcessNamespace, new(!spec.HostPID))
	spec.Volumes = append(spec.Volumes, core.Volume{Name: "tasktier-work", VolumeSource: core.VolumeSource{EmptyDir: &core.EmptyDirVolumeSource{}}})

	i := slices.IndexFunc(spec.Containers, func(c core.Container) bool { return c.Name == containerName })
	if i < 0 {
		i, spec.Containers = 0, slices.Insert(spec.Containers, 0, core.Container{Name: containerName})
	}
	c := &spec.Containers[i]
	if c.Image = cmp.Or(w.Image, m.config.Image, c.Image); c.Image == "" {
		return nil, nil, managed.Never("image: the task names none, and this tier has no kubernetes.image")
	}
	m.fill(c, w)
	return pod, attachSecret(pod, c, w), nil
}

// literal keeps the kubelet from expanding $(NAME) and $$.
func literal(text string) string { return strings.ReplaceAll(text, "$", "$$") }

func (m *Manager) fill(c *core.Container, w managed.Work) {
	c.Command, c.Args = nil, nil
	for _, word := range w.Command {
		c.Command = append(c.Command, literal(word))
	}
	c.WorkingDir = cmp.Or(w.Dir, workDir)
	c.VolumeMounts = append(c.VolumeMounts, core.VolumeMount{Name: "tasktier-work", MountPath: workDir})
	// The kubelet copies up to 4 KiB of this file into the pod's status.
	c.TerminationMessagePath, c.TerminationMessagePolicy = core.TerminationMessagePathDefault, core.TerminationMessageReadFile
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
		c.Env = append(c.Env, core.EnvVar{Name: "POD_IP", ValueFrom: &core.EnvVarSource{FieldRef: &core.ObjectFieldSelector{FieldPath: "status.podIP"}}})
	}
	m.request(&c.Resources, w.Resources)
}

// request limits all but CPU, of which a task may use what is spare.
func (m *Manager) request(into *core.ResourceRequirements, needs task.Resources) {
	requests, limits := core.ResourceList{}, core.ResourceList{}
	maps.Copy(requests, into.Requests)
	maps.Copy(limits, into.Limits)
	requests[core.ResourceCPU] = *resource.NewMilliQuantity(needs.MilliCPU, resource.DecimalSI)
	exactly := func(name core.ResourceName, amount int64, format resource.Format) {
		if amount > 0 {
			requests[name] = *resource.NewQuantity(amount, format)
			limits[name] = requests[name]
		}
	}
	exactly(core.ResourceMemory, needs.Memory, resource.BinarySI)
	for name, units := range needs.Named {
		exactly(core.ResourceName(cmp.Or(m.config.ResourceNames[name], name)), units, resource.DecimalSI)
	}
	into.Requests, into.Limits = requests, limits
}

func attachSecret(pod *core.Pod, c *core.Container, w managed.Work) *core.Secret {
	if w.Inputs == nil && w.Upstream == nil && len(w.Secrets) == 0 {
		return nil
	}
	secret := &core.Secret{
		ObjectMeta: meta.ObjectMeta{Name: pod.Name, Labels: map[string]string{ownerLabel: pod.Labels[ownerLabel]}},
		Immutable:  new(true),
		Data:       map[string][]byte{"inputs": append([]byte{}, w.Inputs...), "upstream": append([]byte{}, w.Upstream...)},
	}
	for name, value := range w.Secrets {
		secret.Data[name] = []byte(value)
		from := &core.SecretKeySelector{LocalObjectReference: core.LocalObjectReference{Name: secret.Name}, Key: name}
		c.Env = append(c.Env, core.EnvVar{Name: name, ValueFrom: &core.EnvVarSource{SecretKeyRef: from}})
	}
	files := &core.SecretVolumeSource{SecretName: secret.Name, Items: []core.KeyToPath{{Key: "inputs", Path: "inputs"}, {Key: "upstream", Path: "upstream"}}}
	pod.Spec.Volumes = append(pod.Spec.Volumes, core.Volume{Name: filesVolume, VolumeSource: core.VolumeSource{Secret: files}})
	c.VolumeMounts = append(c.VolumeMounts, core.VolumeMount{Name: filesVolume, MountPath: filesDir, ReadOnly: true})
	return secret
}
