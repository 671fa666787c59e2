package jobs

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/tasktier/tasktier/internal/core/partitions"
	"github.com/tasktier/tasktier/task"
)

// Draft is a job, with the work of taking it that needs no core done already. That is most of the work for
// a large one, so make it outside the loop.
type Draft struct {
	job    *task.Job
	digest string
	stages []*StageDraft
}

// StageDraft is a Draft of one stage.
type StageDraft struct {
	// spec has one empty partition in place of those of the batch, if there is one.
	spec   *task.Stage
	batch  *partitions.Batch
	digest string
}

// Batches has the partitions of stages that were never decoded all at once. Each such stage has one
// empty partition in their place, whose address is the key.
type Batches map[*task.Partition]*partitions.Batch

// standIn is the JSON of that one partition. Text cannot hold it, since its quotes would be escaped.
var standIn = []byte(`"partitions":[{}]`)

// NewDraft drafts a job. Batches may be nil.
func NewDraft(job *task.Job, batches Batches) *Draft {
	d := &Draft{job: new(*job)}
	d.job.Stages = slices.Clone(job.Stages)
	for i := range job.Stages {
		d.stages = append(d.stages, NewStageDraft(&job.Stages[i], batches))
		d.job.Stages[i] = *d.stages[i].spec
	}
	d.digest = digest(d.job, d.stages...)
	return d
}

// NewStageDraft drafts a stage. Batches may be nil.
func NewStageDraft(spec *task.Stage, batches Batches) *StageDraft {
	d := &StageDraft{spec: new(*spec)}
	if len(spec.Partitions) > 0 {
		if d.batch = batches[&spec.Partitions[0]]; d.batch == nil {
			d.batch = partitions.NewBatch(spec.Partitions)
		}
		d.spec.Partitions = make([]task.Partition, 1)
	}
	d.digest = digest(d.spec, d)
	return d
}

// digest tells whether something is submitted again as it was. It is that of its JSON, with the
// partitions of its stages back in their places.
func digest[T task.Job | task.Stage | task.Retry](value *T, stages ...*StageDraft) string {
	rest, _ := json.Marshal(value) // These types cannot fail.
	hash := sha256.New()
	for _, d := range stages {
		if d.batch != nil {
			at := bytes.Index(rest, standIn) + len(standIn)
			hash.Write(rest[:at-len("[{}]")])
			hash.Write(d.batch.JSON())
			rest = rest[at:]
		}
	}
	hash.Write(append(rest, '\n'))
	return hex.EncodeToString(hash.Sum(nil))
}

// counted returns the stage with a count in place of its partitions, unless it is wrong to have both.
func (d *StageDraft) counted() task.Stage {
	spec := *d.spec
	if d.batch != nil && spec.Count == nil && !spec.Packs() {
		spec.Count, spec.Partitions = new(d.batch.Len()), nil
	}
	return spec
}

// Validate is that of task.Job, for one whose partitions are each known to be valid.
func (d *Draft) Validate() error {
	job := *d.job
	job.Stages = make([]task.Stage, len(d.stages))
	for i, s := range d.stages {
		job.Stages[i] = s.counted()
	}
	err := job.Validate()
	for i := 0; i < len(d.stages) && err == nil; i++ {
		err = task.Within(fmt.Sprintf("stages[%d]", i), d.stages[i].checkRanks())
	}
	return err
}

// Validate is that of task.Stage, for one whose partitions are each known to be valid.
func (d *StageDraft) Validate() error {
	if err := new(d.counted()).Validate(); err != nil {
		return err
	}
	return d.checkRanks()
}

// checkRanks validates a gang with its partitions, of which it is known to have few.
func (d *StageDraft) checkRanks() error {
	if d.spec.Gang == nil || d.batch == nil {
		return nil
	}
	spec := *d.spec
	spec.Partitions = nil
	if err := json.Unmarshal(d.batch.JSON(), &spec.Partitions); err != nil {
		return fmt.Errorf("the partitions cannot be read back: %w", err)
	}
	return spec.Validate()
}
