package journal

import "github.com/tasktier/tasktier/internal/core/budget"

// meter is the size of the writes that are yet to be committed.
type meter struct {
	// bytes is that of the first so many measured, and phaseFrom what it was when the phase began.
	measured, bytes, phaseFrom int
}

// Full reports whether this phase of the turn has used up its budget of bytes. Whatever writes a
// record for each of many things asks before each, and leaves the rest for the next turn.
func (j *Journal) Full() bool {
	j.measure()
	return j.meter.bytes-j.meter.phaseFrom >= budget.Phase
}

// Yield is Full for a caller that has more to do: if so, it also asks for another turn at once.
func (j *Journal) Yield() bool {
	full := j.Full()
	if full {
		j.Wake.SetBy(j.Now)
	}
	return full
}

// NextPhase gives what follows a budget of its own, so that no part of a turn can starve a later one.
func (j *Journal) NextPhase() {
	j.measure()
	j.meter.phaseFrom = j.meter.bytes
}

// measure counts each record once for a commit, as it is when it is first asked about.
func (j *Journal) measure() {
	for _, w := range j.writes[j.meter.measured:] {
		j.meter.bytes += len(w.key) + j.size(w.value)
	}
	j.meter.measured = len(j.writes)
}
