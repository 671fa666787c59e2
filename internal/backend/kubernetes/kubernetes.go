// Package kubernetes runs units as pods in one namespace. A finalizer holds each task's pod until
// its result is committed, so that no ending is missed, however long this daemon is away.
//
// It uses client-go for credentials and transport alone: the typed clients and informers would
// cost every node master, which shares this binary, memory and start-up time.
package kubernetes

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tasktier/tasktier/internal/backend/kubernetes/core"
	"github.com/tasktier/tasktier/internal/backend/managed"
	"github.com/tasktier/tasktier/task"
)

// Config is how a cluster is reached.
type Config struct {
	Kubeconfig, Context, Namespace string
	Image, Template                string
	// ResourceNames has Kubernetes' name for each of ours that differs.
	ResourceNames map[string]string
	// Limit is what the operator lets a leaf hand out, in each amount that is not zero.
	Limit task.Resources
}

// Manager implements managed.Manager and managed.Watcher.
type Manager struct {
	config   Config
	owner    string
	template template
	client   *http.Client
	// api is the URL of the core group, and pods and secrets are paths below it.
	api, pods, secrets string
	cache              cache
}

// New returns the manager of owner's pods. It finds the cluster as kubectl does, and else from inside it.
func New(c Config, owner string) (*Manager, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = c.Kubeconfig, nil
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: c.Context})
	cluster, err := loader.ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("no cluster to use; set kubernetes.kubeconfig, or run in a pod: %w", err)
	}
	cluster.UserAgent = "tasktier"
	m := &Manager{config: c, owner: owner}
	if m.client, err = rest.HTTPClientFor(cluster); err != nil {
		return nil, fmt.Errorf("kubernetes.kubeconfig: %w", err)
	}
	server, _, err := rest.DefaultServerUrlFor(cluster)
	if err != nil {
		return nil, fmt.Errorf("kubernetes.kubeconfig: %w", err)
	}
	namespace, _, _ := loader.Namespace()
	within := "/namespaces/" + cmp.Or(c.Namespace, namespace, "default")
	m.api, m.pods, m.secrets = server.JoinPath("api/v1").String(), within+"/pods", within+"/secrets"
	if m.template, err = readTemplate(c.Template); err != nil {
		return nil, fmt.Errorf("kubernetes.pod_template: %w", err)
	}
	return m, nil
}

// statusError is a reply that is not a success.
type statusError struct{ meta.Status }

func (e *statusError) Error() string { return fmt.Sprintf("%s (%d)", managed.Clip(e.Message), e.Code) }

func statusOf(err error) int {
	if e, is := errors.AsType[*statusError](err); is {
		return int(e.Code)
	}
	return 0
}

func unless(code int, err error) error {
	if statusOf(err) == code {
		return nil
	}
	return err
}

// send returns the body of a successful reply. It never repeats a request.
func (m *Manager) send(ctx context.Context, method, path string, body []byte) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, m.api+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/strategic-merge-patch+json")
	}
	reply, err := m.client.Do(request)
	if err != nil {
		return nil, err
	}
	if reply.StatusCode/100 == 2 {
		return reply.Body, nil
	}
	defer reply.Body.Close()
	said, _ := io.ReadAll(io.LimitReader(reply.Body, 64<<10))
	failure := &statusError{}
	if json.Unmarshal(said, &failure.Status) != nil || failure.Message == "" {
		failure.Message = string(said)
	}
	failure.Code = int32(reply.StatusCode)
	return nil, failure
}

// call sends in and decodes the reply into out. Either may be nil.
func (m *Manager) call(ctx context.Context, method, path string, in, out any) (err error) {
	var body []byte
	if in != nil {
		if body, err = json.Marshal(in); err != nil {
			return err
		}
	}
	reply, err := m.send(ctx, method, path, body)
	if err != nil {
		return err
	}
	defer reply.Close()
	if out == nil {
		_, err = io.Copy(io.Discard, reply)
		return err
	}
	return json.NewDecoder(reply).Decode(out)
}

func (m *Manager) podPath(name string) string { return m.pods + "/" + m.podName(name) }

// Create makes the pod, after the secret that holds its files and secrets, if it has any.
func (m *Manager) Create(ctx context.Context, w managed.Work) error {
	pod, secret, err := m.describe(w)
	if err != nil {
		return err
	}
	if secret != nil {
		if err := post(func() error { return m.call(ctx, http.MethodPost, m.secrets, secret, nil) }); err != nil {
			return cmp.Or(refusal(err), managed.NoRoom("%v", err))
		}
	}
	if err = m.postPod(ctx, pod); m.needsCPULimit(err) {
		resources := pod.Spec.Containers[0].Resources
		resources.Limits["cpu"] = resources.Requests["cpu"]
		err = m.postPod(ctx, pod)
	}
	refused := refusal(err)
	if _, is := errors.AsType[*managed.Refusal](err); is {
		refused = err
	}
	if refused != nil && secret != nil {
		_ = m.call(ctx, http.MethodDelete, m.secrets+"/"+secret.Name, nil, nil)
	}
	return cmp.Or(refused, err)
}

func (m *Manager) postPod(ctx context.Context, pod *core.Pod) error {
	whole, err := m.template.with(pod)
	if err != nil {
		return managed.Never("kubernetes.pod_template: %v", err)
	}
	// The server gives up well within kubernetes.lost_after's default, so no pod appears later than that.
	return post(func() error {
		return m.call(ctx, http.MethodPost, m.pods+"?timeout=20s&fieldValidation=Strict", whole, nil)
	})
}

// post takes an object that exists already for made. Any other conflict is a race to update a
// quota, which made nothing and is worth a few more tries.
func post(send func() error) (err error) {
	for range 5 {
		err = send()
		if e, is := errors.AsType[*statusError](err); !is || e.Code != http.StatusConflict {
			break
		} else if e.Reason == meta.StatusReasonAlreadyExists {
			return nil
		}
	}
	return err
}

// needsCPULimit reports whether a quota or a LimitRange refused a pod for having no CPU limit of its
// own. One that the template sets is the operator's, and stands.
func (m *Manager) needsCPULimit(err error) bool {
	if i := m.template.task(); i >= 0 && m.template.Spec.Containers[i].Resources.Limits["cpu"] != nil {
		return false
	}
	code := statusOf(err)
	return (code == http.StatusForbidden || code == http.StatusUnprocessableEntity) &&
		regexp.MustCompile(`limits\.cpu|cpu (max )?limit|maximum cpu usage`).MatchString(err.Error())
}

// refusal returns nil unless err means for certain that nothing was made.
func refusal(err error) error {
	switch code := statusOf(err); {
	case managed.NotSent(err), code == http.StatusTooManyRequests, code == http.StatusUnauthorized, code == http.StatusConflict,
		code == http.StatusForbidden && strings.Contains(err.Error(), "exceeded quota"):
		return managed.NoRoom("%v", err)
	case code/100 == 4 && code != http.StatusRequestTimeout:
		return managed.Never("%v", err)
	}
	return nil
}

// Withdraw deletes the pod on the condition that it is still as it was seen, without a node. The
// server binds no pod that is being deleted.
func (m *Manager) Withdraw(ctx context.Context, u managed.Unit) (bool, error) {
	var pod core.Pod
	err := m.call(ctx, http.MethodGet, m.podPath(u.Name), nil, &pod)
	if statusOf(err) == http.StatusNotFound {
		return u.ID == "", nil // had it ever existed, the finalizer would have kept it
	} else if err != nil || pod.Spec.NodeName != "" {
		return false, err
	}
	same := meta.DeleteOptions{Preconditions: &meta.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion}}
	err = m.call(ctx, http.MethodDelete, m.podPath(u.Name), same, nil)
	return err == nil, unless(http.StatusConflict, err)
}

// Signal moves the pod's deadline into the past, so that the kubelet ends it, with its grace, and
// keeps its log. Force deletes it, which is also how a pod on a dead node comes to an end.
func (m *Manager) Signal(ctx context.Context, u managed.Unit, force bool) error {
	if force {
		return unless(http.StatusNotFound, m.call(ctx, http.MethodDelete, m.podPath(u.Name), meta.DeleteOptions{GracePeriodSeconds: new(int64(1))}, nil))
	}
	patch := json.RawMessage(fmt.Sprintf(`{"spec":{"activeDeadlineSeconds":%d}}`, stopDeadline))
	err := m.call(ctx, http.MethodPatch, m.podPath(u.Name), patch, nil)
	if statusOf(err) == http.StatusForbidden {
		// A deadline moves a pod into the quota for Terminating pods, which may be full.
		err = m.call(ctx, http.MethodDelete, m.podPath(u.Name), nil, nil)
	}
	return unless(http.StatusNotFound, err)
}

// Release deletes the secret and the pod. The finalizer goes last, so that a crash leaves a pod to find.
func (m *Manager) Release(ctx context.Context, u managed.Unit) error {
	if u.Address != noSecret {
		// Without leave to use secrets, none was made.
		err := m.call(ctx, http.MethodDelete, m.secrets+"/"+m.podName(u.Name), nil, nil)
		if err = unless(http.StatusForbidden, unless(http.StatusNotFound, err)); err != nil {
			return err
		}
	}
	err := m.call(ctx, http.MethodDelete, m.podPath(u.Name), nil, nil)
	if err == nil {
		patch := json.RawMessage(`{"metadata":{"$deleteFromPrimitiveList/finalizers":["` + finalizer + `"]}}`)
		err = m.call(ctx, http.MethodPatch, m.podPath(u.Name), patch, nil)
	}
	return unless(http.StatusNotFound, err)
}

// Outcome is all in the pod's status.
func (*Manager) Outcome(_ context.Context, u managed.Unit) (managed.Ending, error) {
	return u.Ending, nil
}

// KeepsTime is false: a pod's deadline counts from before its image is pulled, so it is only a backstop.
func (*Manager) KeepsTime() bool { return false }
