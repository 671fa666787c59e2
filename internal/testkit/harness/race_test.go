package harness

import (
	"bufio"
	"debug/buildinfo"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
)

// watched is a test whose errors are kept, and fail nothing.
type watched struct {
	testing.TB
	errors *strings.Builder
}

func (w watched) Errorf(format string, args ...any) { fmt.Fprintf(w.errors, format, args...) }

func TestTheProgramsAreBuiltLikeTheTests(t *testing.T) {
	for program, want := range map[string]bool{"coordinator": raceDetector, "tiermaster": raceDetector, "tierctl": raceDetector, "peon": false} {
		info, err := buildinfo.ReadFile(filepath.Join(Bin(t), program))
		if err != nil {
			t.Fatal(err)
		}
		if got := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}); got != want {
			t.Errorf("%s has the race detector: %v, want %v", program, got, want)
		}
	}
}

func TestARaceInADaemonFailsTheTest(t *testing.T) {
	if !raceDetector {
		t.Skip("needs the race detector: make test-race")
	}
	racer := filepath.Join(t.TempDir(), "racer")
	if said, err := exec.Command("go", "build", "-race", "-trimpath", "-buildvcs=false", "-o", racer, "./testdata/racer").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	inFleet := func(t testing.TB, env ...string) {
		d := New(t).Node("n1")
		d.Program, d.Env = racer, env
		d.Launch()
		Eventually(t, "it has raced", func() bool { return strings.Contains(d.Log(), "counted") })
	}
	for name, run := range map[string]func(testing.TB){
		"in a fleet":           func(t testing.TB) { inFleet(t) },
		"with no race options": func(t testing.TB) { inFleet(t, "GORACE=") },
		"in no fleet": func(t testing.TB) {
			Bin(t)
			cmd := exec.CommandContext(t.Context(), racer)
			out, err := cmd.StdoutPipe()
			if err != nil || cmd.Start() != nil {
				t.Fatalf("cannot start %s: %v", racer, err)
			}
			t.Cleanup(func() { _ = cmd.Wait() })
			bufio.NewScanner(out).Scan()
		},
	} {
		var errors strings.Builder
		t.Run(name, func(t *testing.T) { run(watched{t, &errors}) })
		if said := errors.String(); !strings.Contains(said, raceMarker) || !strings.Contains(said, "racer/main.go") {
			t.Errorf("%s: the test was not failed with the report, but with %q", name, said)
		}
	}
}
