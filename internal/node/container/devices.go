package container

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	specs "github.com/opencontainers/runtime-spec/specs-go"
	"tags.cncf.io/container-device-interface/pkg/cdi"
	"tags.cncf.io/container-device-interface/pkg/parser"
)

// addDevices edits a spec as the host's CDI specs say, and returns the variables that they set.
func (h *Host) addDevices(spec *specs.Spec, given map[string][]string) (env []string, err error) {
	if len(given) == 0 {
		return nil, nil
	}
	dirs := h.DeviceSpecs
	if dirs == nil {
		dirs = cdi.DefaultSpecDirs
	}
	known, err := cdi.NewCache(cdi.WithSpecDirs(dirs...), cdi.WithAutoRefresh(false))
	if err != nil {
		return nil, fmt.Errorf("the host's CDI specs: %w", err)
	}
	var names []string
	for _, resource := range slices.Sorted(maps.Keys(given)) {
		found, err := qualify(known.ListDevices(), resource, given[resource])
		if err != nil {
			return nil, err
		}
		if names = append(names, found...); resource == "gpu" && len(found) > 0 {
			// CUDA numbers the devices that it can see from 0.
			numbers := make([]string, len(found))
			for i := range numbers {
				numbers[i] = strconv.Itoa(i)
			}
			env = append(env, "CUDA_VISIBLE_DEVICES="+strings.Join(numbers, ","))
		}
	}
	inits := spec.Process.Env
	spec.Process.Env = nil
	if _, err := known.InjectDevices(spec, names...); err != nil {
		return nil, fmt.Errorf("the host's CDI specs: %w", err)
	}
	// The runtime makes no cgroup. A container cannot make a device, so it has only these.
	env, spec.Process.Env, spec.Linux.Resources = append(env, spec.Process.Env...), inits, nil
	return env, nil
}

// qualify returns the CDI names of a resource's ids: each is one already, or the name of a device
// whose class is the resource. A resource that no spec has as its class needs no device.
func qualify(known []string, resource string, ids []string) (names []string, err error) {
	ofClass := map[string]string{}
	for _, device := range known {
		if _, class, name := parser.ParseDevice(device); strings.EqualFold(class, resource) {
			ofClass[name] = device
		}
	}
	for _, id := range ids {
		switch {
		case parser.IsQualifiedName(id):
			names = append(names, id)
		case ofClass[id] != "":
			names = append(names, ofClass[id])
		case len(ofClass) > 0:
			return nil, fmt.Errorf("node.devices.%s has %s, which the host's CDI specs lack", resource, id)
		}
	}
	return names, nil
}
