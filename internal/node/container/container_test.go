package container

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tasktier/tasktier/internal/node/image"
)

const cdiSpec = `{"cdiVersion": "0.5.0", "kind": "maker.test/gpu", "containerEdits": {"env": ["DRIVER=1"]}, "devices": [
	{"name": "4", "containerEdits": {"deviceNodes": [{"path": "/dev/card4", "hostPath": "/dev/null"}]}},
	{"name": "5", "containerEdits": {"deviceNodes": [{"path": "/dev/card5", "hostPath": "/dev/zero"}]}}]}`

func TestAContainerHasOnlyItsOwnDevices(t *testing.T) {
	host := &Host{DataDir: t.TempDir(), DeviceSpecs: []string{t.TempDir()}}
	if err := os.WriteFile(host.DeviceSpecs[0]+"/gpu.json", []byte(cdiSpec), 0o600); err != nil {
		t.Fatal(err)
	}
	plan := func(devices map[string][]string) (*Plan, error) {
		return host.Plan(&Request{Image: &image.Image{}, Devices: devices})
	}
	for _, devices := range []map[string][]string{{"gpu": {"5"}, "licence": {"a"}}, {"gpu": {"maker.test/gpu=5"}}} {
		p, err := plan(devices)
		if err != nil {
			t.Fatal(err)
		}
		config := p.Container("/bundle", nil).Config
		if !strings.Contains(config, "/dev/card5") || strings.Contains(config, "card4") || !slices.Equal(p.Env, []string{"CUDA_VISIBLE_DEVICES=0", "DRIVER=1"}) {
			t.Errorf("%v gave %q and %s", devices, p.Env, config)
		}
	}
	if _, err := plan(map[string][]string{"gpu": {"6"}}); err == nil || !strings.Contains(err.Error(), "node.devices.gpu has 6") {
		t.Errorf("a device that no spec has gave %v", err)
	}
}
