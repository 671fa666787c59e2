package peon

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// The peon's behaviour is tested with real processes, through its runner, in internal/node/runner.

func TestThePeonImportsNothingHeavy(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "github.com/tasktier/tasktier/cmd/peon").Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, heavy := range []string{"fmt", "net", "encoding/json", "os/signal", "runtime/cgo"} {
		if slices.Contains(strings.Fields(string(out)), heavy) {
			t.Errorf("it imports %s, which every running task would pay for", heavy)
		}
	}
}

func TestALeaseIsOnlyEverExtendedInTime(t *testing.T) {
	const end = 10 * leaseMargin
	for _, c := range []struct{ leaseAt, now, until, want int64 }{
		{leaseAt: end, now: end - 1, until: 2 * end, want: 2*end - leaseMargin},
		{leaseAt: end, now: end, until: 2 * end, want: end},
		{leaseAt: end, now: 0, until: end / 2, want: end},
		{leaseAt: never, now: 0, until: end, want: never},
	} {
		a := attempt{leaseAt: c.leaseAt}
		if a.renew(c.now, c.until); a.leaseAt != c.want {
			t.Errorf("%+v gave %d", c, a.leaseAt)
		}
	}
}
