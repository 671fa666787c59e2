package store

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tasktier/tasktier/tier"
)

func refused(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got %v, want an error with %q", err, want)
	}
}

func listing(path string) (text string) {
	check(filepath.WalkDir(path, func(name string, entry fs.DirEntry, _ error) error {
		info := must(entry.Info())
		text += fmt.Sprintln(name, info.Mode(), info.Size(), info.ModTime())
		return nil
	}))
	return text
}

func TestDirIsLockedWhileInUse(t *testing.T) {
	t.Parallel()
	dir := must(OpenDir(t.TempDir(), tier.Node))
	_, err := OpenDir(dir.Path(), tier.Node)
	refused(t, err, "is in use")
	check(dir.Close())
	check(must(OpenDir(dir.Path(), tier.Node)).Close())
}

func TestDirThatIsRefusedIsUntouched(t *testing.T) {
	t.Parallel()
	for label, want := range map[string]string{
		`{"format": 2, "kind": "node", "more": 1}`: "has format 2",
		`{"format": 1, "kind": "branch"}`:          `kind "branch"`,
		`{"form`:                                   "does not name a format",
	} {
		path := t.TempDir()
		check(os.WriteFile(filepath.Join(path, "format.json"), []byte(label), 0o600))
		before := listing(path)
		_, err := OpenDir(path, tier.Node)
		refused(t, err, want)
		if after := listing(path); after != before {
			t.Errorf("before:\n%safter:\n%s", before, after)
		}
	}
}

func TestOtherUsersReachOnlyRun(t *testing.T) {
	t.Parallel()
	dir := must(OpenDir(filepath.Join(t.TempDir(), "new"), tier.Node))
	defer dir.Close()
	for name, want := range map[string]fs.FileMode{".": 0o711, "run": 0o711, "store": 0o700, "format.json": 0o600} {
		if got := must(os.Stat(filepath.Join(dir.Path(), name))).Mode().Perm(); got != want {
			t.Errorf("%s has mode %o, want %o", name, got, want)
		}
	}
}
