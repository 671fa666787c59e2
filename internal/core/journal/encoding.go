package journal

import (
	"bytes"
	"encoding/json"
	"fmt"
	"unicode/utf8"

	"github.com/tinylib/msgp/msgp"

	"github.com/tasktier/tasktier/internal/core/budget"
	"github.com/tasktier/tasktier/tier"
)

// A record is JSON, which begins with a byte of ASCII. From CapableFormat on, one whose type is a
// msgp.MarshalSizer is a map or an array in MessagePack, which begins with any other. Those are
// the records that each task has; the rest are too few to matter.

// Encoded is a value that is JSON already, and is stored as it is.
type Encoded []byte

// packed returns the value, if it is to be stored as MessagePack.
func (j *Journal) packed(value any) (msgp.MarshalSizer, bool) {
	packed, can := value.(msgp.MarshalSizer)
	return packed, can && j.MayWrite(CapableFormat)
}

// size returns no less than the length of a value's record.
func (j *Journal) size(value any) int {
	if encoded, is := value.(Encoded); is || value == nil {
		return len(encoded)
	}
	if packed, is := j.packed(value); is {
		return packed.Msgsize()
	}
	return budget.Size(value)
}

func (j *Journal) encode(w write) []byte {
	if encoded, is := w.value.(Encoded); is || w.value == nil {
		return encoded
	}
	var err error
	if packed, is := j.packed(w.value); is {
		j.scratch, err = packed.MarshalMsg(j.scratch[:0])
	} else {
		text := bytes.NewBuffer(j.scratch[:0])
		encoder := json.NewEncoder(text)
		encoder.SetEscapeHTML(false)
		err = encoder.Encode(w.value)
		j.scratch = bytes.TrimSpace(text.Bytes())
	}
	if err != nil {
		// Records are plain structs, so this is a fault in the program, and nothing may be committed.
		panic(fmt.Sprintf("record %q cannot be encoded: %v", w.key, err))
	}
	value := bytes.Clone(j.scratch)
	if len(value) > maxScratch {
		j.scratch = nil
	}
	return value
}

// maxScratch bounds the buffer that a journal keeps between records.
const maxScratch = 64 << 10

func decode[T any](r tier.Record, into *T) (err error) {
	if packed, can := any(into).(msgp.Unmarshaler); can && len(r.Value) > 0 && r.Value[0] >= utf8.RuneSelf {
		_, err = packed.UnmarshalMsg(r.Value)
	} else {
		err = json.Unmarshal(r.Value, into)
	}
	if err != nil {
		return fmt.Errorf("the stored record %q is damaged: %w", r.Key, err)
	}
	return nil
}
