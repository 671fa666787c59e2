package runner

import (
	"strings"
	"testing"

	"github.com/tasktier/tasktier/tier/leaf"
)

func TestOwnersTakeTurnsAtThePeons(t *testing.T) {
	p := pool{served: map[string]int{}}
	for _, id := range strings.Fields("a1 a2 a3 a4 b1 b2 c1") {
		p.waiting = append(p.waiting, &attempt{Launch: leaf.Launch{Attempt: id, Owner: id[:1]}})
	}
	var order []string
	for len(p.waiting) > 0 {
		order = append(order, p.next().Attempt)
	}
	if got := strings.Join(order, " "); got != "a1 b1 c1 a2 b2 a3 a4" {
		t.Errorf("the order is %s", got)
	}
}
