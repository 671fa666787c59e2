package kubernetes

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tasktier/tasktier/internal/backend/kubernetes/core"
	"github.com/tasktier/tasktier/internal/backend/managed"
	"github.com/tasktier/tasktier/task"
)

const (
	page = "&limit=500&continue="
	// watchFor bounds one request, so that a connection that has died in silence is noticed.
	watchFor = 4 * time.Minute
)

// cache is the owner's pods as the watch last saw them, by the pod's name.
type cache struct {
	mu sync.Mutex
	// pods is nil until the first listing, and err is set while the watch is broken.
	pods map[string]entry
	err  error
}

func (c *cache) set(pods map[string]entry, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pods, c.err = pods, err
}

func (m *Manager) selection() string {
	return m.pods + "?labelSelector=" + url.QueryEscape(ownerLabel+"="+m.owner)
}

// ours is false of a pod that someone has copied from one of ours, label and all.
func (m *Manager) ours(pod *core.Pod) bool {
	name := pod.Annotations[nameAnnotation]
	return task.CheckName("name", name) == nil && pod.Name == m.podName(name)
}

// List answers from the watch, if there is one.
func (m *Manager) List(ctx context.Context) (units []managed.Unit, err error) {
	add := func(pods map[string]entry) {
		for _, e := range pods {
			units = append(units, e.at(time.Now()))
		}
	}
	m.cache.mu.Lock()
	add(m.cache.pods)
	watched, err := m.cache.pods != nil, m.cache.err
	m.cache.mu.Unlock()
	if watched || err != nil {
		return units, err
	}
	pods, _, err := m.listPods(ctx)
	add(pods)
	return units, err
}

func (m *Manager) listPods(ctx context.Context) (pods map[string]entry, version string, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	pods = map[string]entry{}
	for next := ""; ; {
		var list core.List[core.Pod]
		if err := m.call(ctx, http.MethodGet, m.selection()+page+url.QueryEscape(next), nil, &list); err != nil {
			return nil, "", err
		}
		for i := range list.Items {
			if pod := &list.Items[i]; m.ours(pod) {
				pods[pod.Name] = entryOf(pod)
			}
		}
		if next = list.Continue; next == "" {
			return pods, list.ResourceVersion, nil
		}
	}
}

// Watch lists the pods and follows their changes, and lists them again whenever that breaks.
func (m *Manager) Watch(ctx context.Context, changed func()) {
	for ctx.Err() == nil {
		pods, version, err := m.listPods(ctx)
		m.cache.set(pods, err)
		changed()
		for err == nil && ctx.Err() == nil {
			version, err = m.follow(ctx, version, changed)
		}
		if statusOf(err) != http.StatusGone {
			m.cache.set(nil, err)
		}
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
	}
}

// follow applies the events after version until the server ends the request, and returns the last version.
func (m *Manager) follow(ctx context.Context, version string, changed func()) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, watchFor+30*time.Second)
	defer cancel()
	began := time.Now()
	body, err := m.send(ctx, http.MethodGet, m.selection()+"&watch=true&allowWatchBookmarks=true&timeoutSeconds=240&resourceVersion="+url.QueryEscape(version), nil)
	if err != nil {
		return "", err
	}
	defer body.Close()
	for events := json.NewDecoder(body); ; {
		var event meta.WatchEvent
		if err := events.Decode(&event); errors.Is(err, io.EOF) && time.Since(began) > time.Second {
			return version, nil
		} else if err != nil {
			return "", err
		}
		if event.Type == "ERROR" {
			failure := &statusError{}
			return "", cmp.Or(json.Unmarshal(event.Object.Raw, &failure.Status), error(failure))
		}
		var pod core.Pod
		if err := json.Unmarshal(event.Object.Raw, &pod); err != nil {
			return "", err
		}
		if version = pod.ResourceVersion; !m.ours(&pod) {
			continue
		}
		m.cache.mu.Lock()
		if m.cache.pods[pod.Name] = entryOf(&pod); event.Type == "DELETED" {
			delete(m.cache.pods, pod.Name)
		}
		m.cache.mu.Unlock()
		changed()
	}
}

// Nodes lists those that are ready, not cordoned, and open to the template's pods. If the
// settings give the capacity, it needs no leave to see them, and a cluster may scale up from none.
func (m *Manager) Nodes(ctx context.Context) ([]task.Resources, error) {
	if m.config.Limit.MilliCPU > 0 {
		return nil, m.call(ctx, http.MethodGet, m.selection()+"&limit=1", nil, nil)
	}
	nodes := []task.Resources{}
	selection := "/nodes?labelSelector=" + url.QueryEscape(labels.Set(m.template.Spec.NodeSelector).String())
	for next := ""; ; {
		var list core.List[core.Node]
		if err := m.call(ctx, http.MethodGet, selection+page+url.QueryEscape(next), nil, &list); err != nil {
			return nil, err
		}
		for _, node := range list.Items {
			ready := func(c core.Condition) bool { return c.Type == "Ready" && c.Status == "True" }
			if !node.Spec.Unschedulable && m.tolerates(node) && slices.ContainsFunc(node.Status.Conditions, ready) {
				nodes = append(nodes, m.amount(node.Status.Allocatable))
			}
		}
		if next = list.Continue; next == "" {
			return nodes, nil
		}
	}
}

// tolerates passes a taint that is named after one of the node's devices, since admission commonly
// adds that toleration to the pods that ask for the device.
func (m *Manager) tolerates(node core.Node) bool {
	return !slices.ContainsFunc(node.Spec.Taints, func(taint core.Taint) bool {
		matches := func(t core.Toleration) bool { return t.Matches(taint) }
		return taint.Effect != "PreferNoSchedule" && node.Status.Allocatable[taint.Key] == nil && !slices.ContainsFunc(m.template.Spec.Tolerations, matches)
	})
}

func (m *Manager) amount(list core.ResourceList) task.Resources {
	amount := task.Resources{Named: map[string]int64{}}
	ourNames := map[string]string{}
	for ours, theirs := range m.config.ResourceNames {
		ourNames[theirs] = ours
	}
	for name, quantity := range list {
		switch {
		case quantity == nil || quantity.IsZero():
		case name == "cpu":
			amount.MilliCPU = quantity.MilliValue()
		case name == "memory":
			amount.Memory = quantity.Value()
		case strings.Contains(name, "/"):
			amount.Named[cmp.Or(ourNames[name], name)] = quantity.Value()
		}
	}
	return amount
}
