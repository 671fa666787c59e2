package kubernetes

import (
	"encoding/json"
	"errors"
	"os"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/tasktier/tasktier/internal/backend/kubernetes/core"
)

// template is the operator's pod: the fields that are read here, and the whole of it.
type template struct {
	core.Pod
	whole json.RawMessage
}

func readTemplate(file string) (t template, err error) {
	if file == "" {
		return t, nil
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return t, err
	}
	if t.whole, err = yaml.YAMLToJSONStrict(text); err != nil {
		return t, err
	}
	var top struct{ Kind string }
	if err := errors.Join(json.Unmarshal(t.whole, &top), json.Unmarshal(t.whole, &t.Pod)); err != nil {
		return t, err
	}
	if (top.Kind != "" && top.Kind != "Pod") || t.Spec.NodeName != "" {
		return t, errors.New("it must be a Pod, and leave nodeName to the scheduler")
	}
	return t, nil
}

// task returns the index of the container that runs the command, or -1.
func (t *template) task() int {
	return slices.IndexFunc(t.Spec.Containers, func(c core.Container) bool { return c.Name == containerName })
}

// with returns the template with pod laid over it.
func (t *template) with(pod *core.Pod) (json.RawMessage, error) {
	over, err := json.Marshal(pod)
	if err != nil {
		return nil, err
	}
	return t.overlay("", t.whole, over)
}

// overlay merges objects and joins lists. The task's container is merged with the template's, whose command it replaces.
func (t *template) overlay(key string, under, over json.RawMessage) (_ json.RawMessage, err error) {
	var fields, overFields map[string]json.RawMessage
	if json.Unmarshal(under, &fields) == nil && json.Unmarshal(over, &overFields) == nil && fields != nil {
		for name, value := range overFields {
			if fields[name], err = t.overlay(name, fields[name], value); err != nil {
				return nil, err
			}
		}
		return json.Marshal(fields)
	}
	var items, overItems []json.RawMessage
	if key == "command" || key == "args" || json.Unmarshal(under, &items) != nil || json.Unmarshal(over, &overItems) != nil {
		return over, nil
	}
	if i := t.task(); key == "containers" && i >= 0 && i < len(items) {
		if items[i], err = t.overlay("", items[i], overItems[0]); err != nil {
			return nil, err
		}
		overItems = nil
	}
	return json.Marshal(append(items, overItems...))
}
