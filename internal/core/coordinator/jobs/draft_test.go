package jobs

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"testing"

	"github.com/tasktier/tasktier/task"
)

func TestADraftHasTheDigestOfTheWholeJSON(t *testing.T) {
	spec := task.Spec{Command: []string{"echo", `"partitions":[{}]`}}
	job := &task.Job{ID: "j", Stages: []task.Stage{
		{Name: "a", Task: spec, Partitions: []task.Partition{{}, {Args: []string{"<a>"}, Env: map[string]string{"B": "1", "A": "2"}}}},
		{Name: "b", Task: spec, Count: new(2)},
		{Name: "c", Task: spec, Partitions: []task.Partition{{}}},
		{Name: "d", Task: spec, Partitions: []task.Partition{{Node: "n1", Inputs: []string{"é"}}}},
	}}
	whole := func(value any) string {
		hash := sha256.New()
		if err := json.NewEncoder(hash).Encode(value); err != nil {
			t.Fatal(err)
		}
		return hex.EncodeToString(hash.Sum(nil))
	}
	d := NewDraft(job, nil)
	if d.digest != whole(job) || d.Validate() != nil {
		t.Errorf("the job's digest differs, or it is not valid: %v", d.Validate())
	}
	for i, s := range d.stages {
		if s.digest != whole(&job.Stages[i]) {
			t.Errorf("the digest of stage %d differs", i)
		}
	}
}
