package task

import (
	"bytes"
	"encoding/json"
)

// Same reports whether two specs are the same as submitted. The order of a map's keys, and how a
// size or duration is spelt, make no difference.
func (s *Spec) Same(other *Spec) bool {
	a, errA := json.Marshal(s)
	b, errB := json.Marshal(other)
	return errA == nil && errB == nil && bytes.Equal(a, b)
}
