package jobs

import (
	"fmt"
	"slices"

	"github.com/tasktier/tasktier/internal/core/budget"
	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/internal/core/partitions"
	"github.com/tasktier/tasktier/internal/core/reject"
	"github.com/tasktier/tasktier/task"
)

const (
	partitionsPrefix = "partitions/"
	loosePrefix      = "loose/"
	// mostInputs bounds a task whose inputs are too small ever to reach target_bytes.
	mostInputs    = 10_000
	maxLooseBytes = 200 << 20
)

// bin is the inputs of one key that are not yet enough for a task.
type bin struct {
	Key    string    `json:"key,omitempty"`
	Inputs []string  `json:"inputs"`
	Bytes  task.Size `json:"bytes,omitempty"`
}

type inputID struct{ name, key string }

// packing is a stage's inputs.
type packing struct {
	// bins is in the order in which keys were first seen, and binOf indexes it.
	bins  []*bin
	binOf map[string]*bin
	// known has every input, while more may come. It is made when first needed.
	known map[inputID]bool
	// batches has the keys of the records of the stage's partitions.
	batches []string
	// packed has the partitions that were made of bins, until they are stored.
	packed *partitions.Batch
}

func checkDistinct(inputs []task.Input) error {
	seen := make(map[inputID]bool, len(inputs))
	for i, input := range inputs {
		id := inputID{input.Name, input.Key}
		if seen[id] {
			return reject.Field(fmt.Sprintf("inputs[%d].name", i), "%.140q is given twice", input.Name)
		}
		seen[id] = true
	}
	return nil
}

// storePartitions stores those that are not, the ones that have just been packed included.
func (m *Manager) storePartitions(s *stage) {
	if s.packed != nil {
		s.partitions.Append(s.packed)
		s.packed = nil
	}
	unstored, first := s.partitions.Batches()[len(s.batches):], s.partitions.Len()
	for _, b := range unstored {
		first -= b.Len()
	}
	for _, b := range unstored {
		key := fmt.Sprintf("%s%s/%08d", partitionsPrefix, s.key(), first)
		s.batches, first = append(s.batches, key), first+b.Len()
		m.j.Put(key, journal.Encoded(b.JSON()))
	}
}

// checkLoose returns an error if so many inputs could wait for a task that no link would carry it.
func (s *stage) checkLoose(more []task.Input) error {
	if len(s.bins) > 0 && budget.Size(s.bins)+budget.Size(more) > maxLooseBytes {
		return reject.Field("inputs", "would leave over %v of inputs in no task; lower min_inputs or target_bytes, or seal the stage", task.Size(maxLooseBytes))
	}
	return nil
}

// unknown returns those of the inputs that the stage does not have.
func (s *stage) unknown(inputs []task.Input) []task.Input {
	if s.known == nil {
		s.known = map[inputID]bool{}
		note := func(key string, names []string) {
			for _, name := range names {
				s.known[inputID{name, key}] = true
			}
		}
		for index := range s.partitions.Len() {
			p := s.partitions.At(index)
			note(p.Key, p.Inputs)
		}
		for _, b := range s.bins {
			note(b.Key, b.Inputs)
		}
	}
	return slices.DeleteFunc(slices.Clone(inputs), func(input task.Input) bool { return s.known[inputID{input.Name, input.Key}] })
}

// pack adds inputs, in order, and makes a task of each bin that fills.
func (m *Manager) pack(s *stage, inputs []task.Input) {
	if len(inputs) == 0 {
		return
	}
	spec := &s.Spec
	for _, input := range inputs {
		b := s.bin(input.Key)
		enough := len(b.Inputs) >= max(spec.MinInputs, 1)
		if enough && spec.TargetBytes > 0 && b.Bytes+input.Bytes > spec.TargetBytes {
			s.empty(b)
		}
		b.Inputs, b.Bytes = append(b.Inputs, input.Name), min(b.Bytes+input.Bytes, 1<<60)
		full := b.Bytes >= spec.TargetBytes && (spec.TargetBytes > 0 || spec.MaxInputs == 0)
		if n := len(b.Inputs); n >= spec.MinInputs && (full || n == spec.MaxInputs || (spec.MaxInputs == 0 && n >= mostInputs)) {
			s.empty(b)
		}
		if s.known != nil {
			s.known[inputID{input.Name, input.Key}] = true
		}
	}
	s.bins, s.binOf = slices.DeleteFunc(s.bins, func(b *bin) bool { return len(b.Inputs) == 0 }), nil
	m.storePartitions(s)
	m.j.Put(loosePrefix+s.key(), &s.bins)
	m.unsettle(s)
}

func (s *stage) bin(key string) *bin {
	if s.binOf == nil {
		s.binOf = map[string]*bin{}
		for _, b := range s.bins {
			s.binOf[b.Key] = b
		}
	}
	if s.binOf[key] == nil {
		s.binOf[key] = &bin{Key: key}
		s.bins = append(s.bins, s.binOf[key])
	}
	return s.binOf[key]
}

// empty makes a task of a bin.
func (s *stage) empty(b *bin) {
	if s.packed == nil {
		s.packed = &partitions.Batch{}
	}
	s.packed.Add(&task.Partition{Inputs: b.Inputs, Key: b.Key})
	b.Inputs, b.Bytes = nil, 0
}

// seal makes tasks of what is left, and fixes the stage's size.
func (m *Manager) seal(s *stage) {
	if s.Sealed {
		return
	}
	for _, b := range s.bins {
		s.empty(b)
	}
	m.storePartitions(s)
	m.j.Delete(loosePrefix + s.key())
	s.Sealed, s.bins, s.binOf, s.known = true, nil, nil, nil
	s.Template.DropWork()
	m.saveStanding(s)
}
