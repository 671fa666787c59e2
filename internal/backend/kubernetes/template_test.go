package kubernetes

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tasktier/tasktier/internal/backend/managed"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier/leaf"
)

func TestAPodKeepsWhatTheTemplateHas(t *testing.T) {
	file := filepath.Join(t.TempDir(), "pod.yaml")
	err := os.WriteFile(file, []byte(`
metadata: {labels: {team: a}}
spec:
  restartPolicy: Always
  tolerations: [{key: batch}]
  containers:
  - {name: proxy, image: p, args: [kept]}
  - {name: task, image: base, command: [replaced], args: [replaced], env: [{name: A, value: b}], resources: {limits: {cpu: 4}}}
`), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	m := &Manager{owner: "o"}
	if m.template, err = readTemplate(file); err != nil {
		t.Fatal(err)
	}
	pod, _, err := m.describe(managed.Work{Launch: leaf.Launch{Attempt: "a", Command: []string{"run"}, Resources: task.Resources{MilliCPU: 1500, Memory: 1 << 20}}})
	if err != nil {
		t.Fatal(err)
	}
	whole, err := m.template.with(pod)
	for _, part := range []string{
		`"labels":{"tasktier/owner":"o","team":"a"}`, `"restartPolicy":"Never"`, `"tolerations":[{"key":"batch"}]`, `"args":["kept"]`,
		`"command":["run"]`, `"env":[{"name":"A","value":"b"},{"name":"TASK_DIR"`, `"image":"base"`,
		`"limits":{"cpu":4,"memory":"1Mi"},"requests":{"cpu":"1500m","memory":"1Mi"}`,
	} {
		if err != nil || !strings.Contains(string(whole), part) || strings.Contains(string(whole), "replaced") {
			t.Errorf("%s is missing, or the command is not replaced, in %s (%v)", part, whole, err)
		}
	}
}
