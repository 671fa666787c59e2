package store

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tasktier/tasktier/tier"
)

// harms returns what may become of a file. Nil content deletes it.
func harms(name string, content []byte) map[string][]byte {
	used := len(strings.TrimRight(string(content), "\x00"))
	all := map[string][]byte{"deleted": nil, "emptied": {}, "cut by a quarter": content[:used*3/4], "zeroed": make([]byte, len(content))}
	flips := []int{0, used / 4, used / 2, used * 3 / 4, used - 1}
	if filepath.Base(name) == "meta.json" {
		for at := range used {
			flips = append(flips, at)
		}
	}
	for _, at := range flips {
		flipped := slices.Clone(content)
		flipped[max(at, 0)] ^= 1
		all[fmt.Sprint("flipped at ", at)] = flipped
	}
	return all
}

func TestDamageToAnyFileLosesNothingOrIsNamed(t *testing.T) {
	forBoth(t, func(t *testing.T, path string, kind tier.Kind) {
		s, closeAll := mustOpen(path, kind)
		tenure, want := lead(t, s), map[string]string{}
		for i := range 60 {
			want[fmt.Sprint(i)] = strings.Repeat("x", 100)
			if check(tenure.Commit(put(fmt.Sprint(i), want[fmt.Sprint(i)]))); i == 20 {
				store := s.(interface {
					compact() error
					refresh() error
				})
				check(errors.Join(store.compact(), store.refresh()))
			}
		}
		closeAll()

		files := 0
		check(fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			files++
			for how, content := range harms(name, must(os.ReadFile(filepath.Join(path, name)))) {
				t.Run(name+" "+how, func(t *testing.T) { openDamaged(t, path, kind, name, content, want) })
			}
			return nil
		}))
		if files < 4 {
			t.Errorf("only %d files were damaged", files)
		}
	})
}

func openDamaged(t *testing.T, sound string, kind tier.Kind, name string, content []byte, want map[string]string) {
	path := t.TempDir()
	check(errors.Join(os.CopyFS(path, os.DirFS(sound)), os.Remove(filepath.Join(path, name))))
	if content != nil {
		check(os.WriteFile(filepath.Join(path, name), content, 0o600))
	}
	dir, err := OpenDir(path, kind)
	if err == nil {
		check(dir.Close())
		var s lone
		var closeAll func()
		if s, closeAll, err = openLone(path, kind); err == nil {
			defer closeAll()
			expect(t, lead(t, s), want)
			return
		}
	}
	if content == nil && filepath.Ext(name) == ".wal" {
		name = "log file"
	}
	refused(t, errors.New(strings.ReplaceAll(err.Error(), path, "")), filepath.Base(name))
}

func TestATornWriteIsDroppedAndLogged(t *testing.T) {
	t.Parallel()
	path := t.TempDir()
	s, closeAll := mustOpen(path, tier.Node)
	check(lead(t, s).Commit(put("a", "1")))
	closeAll()
	segment := must(filepath.Glob(path + "/store/*.wal"))[0]
	check(os.WriteFile(segment, append(must(os.ReadFile(segment)), "half a frame"...), 0o600))

	for _, lines := range []int{1, 0} {
		var said strings.Builder
		dir := must(OpenDir(path, tier.Node))
		local := must(OpenLocal(dir, slog.New(slog.NewTextHandler(&said, nil))))
		expect(t, lead(t, local), map[string]string{"a": "1"})
		check(errors.Join(local.Close(), dir.Close()))
		if strings.Count(said.String(), segment) != lines {
			t.Errorf("it logged %q, want %d lines", said.String(), lines)
		}
	}
}
