package pools

import (
	"flag"
	"testing"
)

// TestMain runs all the tests at once, since they mostly wait for timers.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // The flag exists, and this is a number.
	m.Run()
}
