package api

import (
	"errors"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	corejobs "github.com/tasktier/tasktier/internal/core/coordinator/jobs"
	"github.com/tasktier/tasktier/internal/core/partitions"
	"github.com/tasktier/tasktier/task"
)

// batching returns options that decode each list of partitions into a batch of the call's, one
// partition at a time: all at once, 30 MB of them could take a gigabyte.
func (c *Call) batching() json.Options {
	c.batches = corejobs.Batches{}
	return json.WithUnmarshalers(json.JoinUnmarshalers(json.UnmarshalFromFunc(c.decodePartitions), guards))
}

func (c *Call) decodePartitions(dec *jsontext.Decoder, out *[]task.Partition) error {
	if dec.PeekKind() != '[' {
		return json.SkipFunc
	}
	if _, err := dec.ReadToken(); err != nil {
		return err
	}
	batch, p := &partitions.Batch{}, new(task.Partition)
	for dec.PeekKind() != ']' {
		if batch.Len() == task.MaxJobTasks {
			return invalid("partitions", "has more than %d partitions, which is the limit of a job", task.MaxJobTasks)
		}
		*p = task.Partition{}
		if err := json.UnmarshalDecode(dec, p); err != nil {
			return err
		}
		if !partitions.IsEmpty(p) {
			if bad, is := errors.AsType[*task.FieldError](p.Validate()); is {
				path, _ := follow(c.route.body, dec.StackPointer())
				return invalid(join(path, bad.Field), "%s", bad.Message)
			}
		}
		batch.Add(p)
	}
	if *out = make([]task.Partition, min(batch.Len(), 1)); batch.Len() > 0 {
		c.batches[&(*out)[0]] = batch
	}
	_, err := dec.ReadToken()
	return err
}
