package harness

import (
	"bytes"
	"crypto/rand"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Tests end daemons with SIGKILL, so no exit code tells of a race. The detector's reports do.
const raceMarker = "WARNING: DATA RACE"

// strayReports starts the names of the reports of this process's programs that are in no fleet.
var strayReports = "race-" + rand.Text()

// raceOptions is a GORACE that sends reports to the file prefix.PID. It also spares each program
// the second that it would sleep as it exits.
func raceOptions(prefix string) string { return `atexit_sleep_ms=0 log_path="` + prefix + `"` }

// failOnRaces fails the test for each report below a fleet's directory. A daemon that runs as a
// task inherits no GORACE, so logs and standard error are read too.
func failOnRaces(t testing.TB, dir string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		// A task may still be removing its files, so an error ends nothing.
		if err == nil && entry.Type().IsRegular() &&
			(strings.HasPrefix(entry.Name(), "race.") || strings.HasSuffix(path, ".log") || strings.HasSuffix(path, "stderr")) {
			failOnRace(t, path)
		}
		return nil
	})
}

// failOnStrayRaces fails the test for each report of a program that is in no fleet, such as a
// daemon of tierctl dev. Among parallel tests, the first to end takes the blame.
func failOnStrayRaces(t testing.TB, bin string) {
	entries, _ := os.ReadDir(bin)
	for _, entry := range entries {
		if path := filepath.Join(bin, entry.Name()); strings.HasPrefix(entry.Name(), strayReports) && failOnRace(t, path) {
			_ = os.Remove(path) // At worst it fails another test too.
		}
	}
}

func failOnRace(t testing.TB, file string) bool {
	text, _ := os.ReadFile(file)
	_, report, found := bytes.Cut(text, []byte(raceMarker))
	if found {
		t.Errorf("%s has a report:\n%s%.12000s", file, raceMarker, report)
	}
	return found
}
