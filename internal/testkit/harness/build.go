package harness

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// Bin returns the directory of the four programs, built from this checkout. If the tests have the
// race detector so do the programs, and a race in one of them fails the test.
func Bin(t testing.TB) string {
	t.Helper()
	bin, err := build()
	if err != nil {
		t.Fatalf("building the programs: %v", err)
	}
	if raceDetector {
		t.Cleanup(func() { failOnStrayRaces(t, bin) })
	}
	return bin
}

// build uses one directory for every package of tests, so that only the first has to link.
var build = sync.OnceValues(func() (string, error) {
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", err
	}
	root := filepath.Dir(strings.TrimSpace(string(goMod)))
	bin := filepath.Join(root, "bin", "test")
	if raceDetector {
		bin += "-race"
	}
	if err := errors.Join(touchSources(root), os.MkdirAll(bin, 0o755)); err != nil {
		return "", err
	}
	lock, err := syscall.Open(bin, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	defer syscall.Close(lock)
	if err := syscall.Flock(lock, syscall.LOCK_EX); err != nil {
		return "", err
	}
	goBuild := func(cgo string, args ...string) error {
		cmd := exec.Command("go", append([]string{"build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", bin + "/"}, args...)...)
		cmd.Dir, cmd.Env = root, append(os.Environ(), "CGO_ENABLED="+cgo)
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%w\n%s", err, output)
		}
		return nil
	}
	if !raceDetector {
		return bin, goBuild("0", "./cmd/...")
	}
	return bin, errors.Join(
		goBuild("1", "-race", "./cmd/coordinator", "./cmd/tiermaster", "./cmd/tierctl"),
		// A peon has one goroutine, and there is one for every task.
		goBuild("0", "./cmd/peon"),
		os.Setenv("GORACE", raceOptions(filepath.Join(bin, strayReports))),
	)
})

// touchSources looks at every source file. That is how go test learns that a cached result depends
// on them: a test imports none of the programs that it runs.
func touchSources(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != root && (entry.Name() == ".git" || entry.Name() == "bin" || entry.Name() == "dist"):
			return filepath.SkipDir
		case !entry.IsDir():
			_, err = os.Lstat(path)
		}
		return err
	})
}
