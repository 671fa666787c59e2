package config

import (
	"strings"
	"testing"
)

func TestAClusterManagersSettingsAreChecked(t *testing.T) {
	const pool = "tier.kind=branch pool.max=1 pool.provider="
	for sets, want := range map[string]string{
		"tier.kind=slurm": "needs slurm.dir",
		"tier.kind=slurm slurm.dir=/s slurm.options=-A": "--account=lab",
		"tier.kind=mesos": "needs mesos.urls",
		"tier.kind=mesos mesos.urls=http://m:5050 mesos.secret=s": "needs mesos.principal",
		"tier.kind=yarn": "needs yarn.urls",
		"tier.kind=kubernetes kubernetes.resources.cpu=1":          "did you mean kubernetes.cpu",
		"tier.kind=kubernetes kubernetes.pod_template=/dev/null/x": "kubernetes.pod_template",
		"tier.kind=command command.start=/bin/sh":                  "needs command.cpu",
		"tier.kind=command command.start=/dev/null":                "not an executable file",
		pool + "command":            "needs command.list",
		pool + "kubernetes":         "needs kubernetes.image",
		pool + "slurm slurm.dir=/s": "needs pool.node.memory",
	} {
		if _, err := Load(TierMaster, Sources{Sets: strings.Fields("data.dir=/unused " + sets)}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, not %q", sets, err, want)
		}
	}
}
