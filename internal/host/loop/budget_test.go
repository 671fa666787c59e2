package loop_test

import (
	"slices"
	"testing"

	"github.com/tasktier/tasktier/tier"
)

// Full is true once a turn has put the key "large".
func (c *core) Full() bool {
	return slices.ContainsFunc(c.turn.Records, func(r tier.Record) bool { return r.Key == "large" })
}

func TestCallsPastTheBudgetTakeTheNextTurnInTheirOrder(t *testing.T) {
	r := newRig(t).start()
	release := r.hold()
	r.Post(put("a"))
	r.Post(put("large"))
	r.Post(put("b"))
	answer := r.queue(t.Context(), put("c"), nil)
	release()
	must(t, receive(t, answer))
	r.hear("commit held", "send held", "commit a large", "send a", "send large", "commit b c", "send b", "send c")
}
