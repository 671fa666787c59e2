package e2e

import (
	"flag"
	"testing"
)

// TestMain lets more tests run at once than there are cores, since they mostly wait. A -parallel on
// the command line is parsed later, and wins.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "6") // The flag exists, and this is a number.
	m.Run()
}
