// Package partitions owns the partitions of a stage, which it keeps as JSON. Decoded, each would take
// 88 bytes or more, and a request of 30 MB can hold ten million. It does no I/O.
package partitions

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tasktier/tasktier/task"
)

// A partition whose JSON is longer than large is also kept decoded, since that would take a while each time.
const large = 16 << 10

// pinMark is in the JSON of every partition that names a node.
var pinMark = []byte(`"node":`)

// Batch is partitions that came together, and are one record. It does not change once it is in a List.
type Batch struct {
	// data is a JSON array as encoding/json writes it, and ends has where each element ends in it.
	data             []byte
	ends             []uint32
	decoded          map[int]*task.Partition
	pinned, labelled bool
}

// NewBatch returns a batch of these partitions.
func NewBatch(partitions []task.Partition) *Batch {
	b := &Batch{}
	for i := range partitions {
		b.Add(&partitions[i])
	}
	return b
}

// IsEmpty reports whether a partition sets nothing apart.
func IsEmpty(p *task.Partition) bool {
	return len(p.Inputs)+len(p.Node)+len(p.Key)+len(p.Env)+len(p.Args)+len(p.Labels) == 0
}

// Add appends a partition.
func (b *Batch) Add(p *task.Partition) {
	if b.labelled = b.labelled || len(p.Labels) > 0; len(b.ends) == 0 {
		b.data = append(b.data, '[')
	} else {
		b.data[len(b.data)-1] = ','
	}
	if IsEmpty(p) {
		b.data = append(b.data, "{}"...)
	} else {
		encoded, _ := json.Marshal(p) // It holds only text.
		b.data = append(b.data, encoded...)
	}
	b.note(len(b.data))
	b.data = append(b.data, ']')
}

// note indexes the element that ends here.
func (b *Batch) note(end int) {
	b.ends = append(b.ends, uint32(end))
	i := len(b.ends) - 1
	b.pinned = b.pinned || b.pinOf(i) != ""
	if len(b.element(i)) > large {
		if b.decoded == nil {
			b.decoded = map[int]*task.Partition{}
		}
		b.decoded[i] = b.at(i)
	}
}

// Len is how many partitions the batch has. It may be nil.
func (b *Batch) Len() int {
	if b == nil {
		return 0
	}
	return len(b.ends)
}

// Labelled reports whether a partition that was added has labels.
func (b *Batch) Labelled() bool { return b.labelled }

// JSON returns the batch as an array, which must not be changed.
func (b *Batch) JSON() []byte { return b.data }

// UnmarshalJSON reads a stored batch, which has no white space between its elements.
func (b *Batch) UnmarshalJSON(data []byte) error {
	b.data = bytes.Clone(data)
	dec := jsontext.NewDecoder(bytes.NewBuffer(b.data))
	if token, err := dec.ReadToken(); err != nil || token.Kind() != '[' {
		return fmt.Errorf("%.20q does not begin a list of partitions", data)
	}
	for dec.PeekKind() != ']' {
		if err := dec.SkipValue(); err != nil {
			return fmt.Errorf("partition %d: %w", len(b.ends), err)
		}
		b.note(int(dec.InputOffset()))
	}
	return nil
}

func (b *Batch) element(i int) []byte {
	if i == 0 {
		return b.data[1:b.ends[0]]
	}
	return b.data[b.ends[i-1]+1 : b.ends[i]]
}

func (b *Batch) at(i int) *task.Partition {
	if p := b.decoded[i]; p != nil {
		return p
	}
	p := &task.Partition{}
	if element := b.element(i); len(element) > len("{}") {
		_ = json.Unmarshal(element, p) // It was encoded from one, and the store has checksums.
	}
	return p
}

func (b *Batch) pinOf(i int) string {
	if b.decoded[i] == nil && !bytes.Contains(b.element(i), pinMark) {
		return ""
	}
	return b.at(i).Node
}

// List is the partitions of a stage. The zero List is empty.
type List struct {
	batches []*Batch
	// ends has how many partitions there are up to the end of each batch.
	ends   []int
	pinned bool
}

// Append adds a batch that is not empty.
func (l *List) Append(b *Batch) {
	l.batches, l.ends = append(l.batches, b), append(l.ends, l.Len()+b.Len())
	l.pinned = l.pinned || b.pinned
}

// Batches returns the batches, in order.
func (l *List) Batches() []*Batch { return l.batches }

// Len is how many partitions there are.
func (l *List) Len() int {
	if len(l.ends) == 0 {
		return 0
	}
	return l.ends[len(l.ends)-1]
}

// Pinned reports whether any partition names a node.
func (l *List) Pinned() bool { return l.pinned }

func (l *List) find(index int) (*Batch, int) {
	n, _ := slices.BinarySearch(l.ends, index+1)
	return l.batches[n], index - (l.ends[n] - l.batches[n].Len())
}

// At returns the partition of an index, which must not be changed, or nil if there are not so many.
func (l *List) At(index int) *task.Partition {
	if index >= l.Len() {
		return nil
	}
	b, i := l.find(index)
	return b.at(i)
}

// PinOf returns the node that a partition names, or "".
func (l *List) PinOf(index int) string {
	if !l.pinned || index >= l.Len() {
		return ""
	}
	b, i := l.find(index)
	return b.pinOf(i)
}
