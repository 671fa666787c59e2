package managed

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// files is the directory that has one below it for each attempt. That is made before the unit is
// created, so an attempt without one was certainly never submitted. Later it holds the output.
type files string

// ownerFile holds the format's version and the word that marks this leaf's units. No attempt's id begins with a dot.
const ownerFile = ".owner"

func openFiles(dataDir string) (f files, owner string, err error) {
	f = files(filepath.Join(dataDir, "units"))
	text, err := os.ReadFile(f.path(ownerFile))
	if errors.Is(err, fs.ErrNotExist) {
		text = []byte("1 tt" + strings.ToLower(rand.Text()[:10]) + "\n")
		err = f.create(text)
	}
	if err != nil {
		return "", "", fmt.Errorf("data.dir: %w", err)
	}
	owner, known := strings.CutPrefix(strings.TrimSpace(string(text)), "1 ")
	if !known {
		return "", "", fmt.Errorf("data.dir: %s is damaged, or from a newer release", f.path(ownerFile))
	}
	return f, owner, nil
}

func (f files) create(owner []byte) error {
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return err
	}
	return errors.Join(WriteFile(f.path(ownerFile), owner), flush(filepath.Dir(string(f))))
}

// WriteFile replaces a private file, whole, so that it outlasts a crash.
func WriteFile(path string, text []byte) error {
	draft := path + ".new"
	if err := errors.Join(os.WriteFile(draft, text, 0o600), flush(draft)); err != nil {
		return err
	}
	return errors.Join(os.Rename(draft, path), flush(filepath.Dir(path)))
}

func flush(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

func (f files) path(names ...string) string {
	return filepath.Join(append([]string{string(f)}, names...)...)
}

func (f files) mark(id string) error {
	if err := os.MkdirAll(f.path(id), 0o700); err != nil {
		return err
	}
	return flush(string(f))
}

// has is false only if that is certain.
func (f files) has(id string) bool {
	_, err := os.Stat(f.path(id))
	return !errors.Is(err, fs.ErrNotExist)
}

func (f files) remove(id string) error { return os.RemoveAll(f.path(id)) }

func (f files) all() (ids []string, err error) {
	entries, err := os.ReadDir(string(f))
	for _, entry := range entries {
		if entry.IsDir() {
			ids = append(ids, entry.Name())
		}
	}
	return ids, err
}
