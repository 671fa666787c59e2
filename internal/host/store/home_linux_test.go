package store

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/tasktier/tasktier/tier"
)

func TestALeafTellsACopyFromAMove(t *testing.T) {
	t.Parallel()
	start := func(path string) error {
		dir := must(OpenDir(path, tier.Node))
		defer dir.Close()
		return dir.RefuseCopy()
	}
	base := t.TempDir()
	check(start(base + "/first"))
	check(os.Rename(base+"/first", base+"/renamed"))
	check(start(base + "/renamed"))
	check(os.CopyFS(base+"/copy", os.DirFS(base+"/renamed")))
	refused(t, start(base+"/copy"), "is a copy of "+base+"/renamed")
	check(os.RemoveAll(base + "/renamed"))
	check(start(base + "/copy"))

	for want, change := range map[string]func(*home){
		"on elsewhere": func(h *home) { h.Host, h.Inode = "elsewhere", h.Inode+1 },
		"is a copy":    func(h *home) { h.Machine = "the machine whose disk was cloned" },
		"":             func(h *home) { h.Host = "the last container to have this volume" },
	} {
		last := must(homeAt(base + "/copy"))
		change(&last)
		check(os.WriteFile(base+"/copy/home.json", must(json.Marshal(last)), 0o600))
		if err := start(base + "/copy"); want != "" {
			refused(t, err, want)
		} else {
			check(err)
		}
	}
}
