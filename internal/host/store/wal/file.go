package wal

import (
	"errors"
	"os"
	"path/filepath"
)

// WriteFile durably replaces a file that only its owner may read, all or nothing.
func WriteFile(path string, content []byte) error {
	draft := filepath.Join(filepath.Dir(path), ".draft")
	f, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	if err = errors.Join(err, f.Sync(), f.Close()); err == nil {
		err = os.Rename(draft, path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(draft))
	}
	return Sync(filepath.Dir(path))
}

// Sync makes a file, or the names in a directory, durable.
func Sync(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
