package auth

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// TokenFile is the name, in the data directory, of the token of a daemon that was given none.
const TokenFile = "token"

// DefaultTokens returns the lines of the data directory's token file, which it first generates if
// there is none. The caller must hold the directory's lock.
func DefaultTokens(dataDir string) ([]string, error) {
	path := filepath.Join(dataDir, TokenFile)
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		content = []byte(rand.Text() + rand.Text() + "\n")
		err = writeSecret(path, content)
	}
	if err != nil {
		return nil, fmt.Errorf("keeping a token in data.dir: %w", err)
	}
	tokens := strings.Fields(string(content))
	if len(tokens) == 0 {
		return nil, fmt.Errorf("%s holds no token; remove it to have one generated", path)
	}
	return tokens, nil
}

// writeSecret makes a file that only its owner can read, and that is never seen half written.
func writeSecret(path string, content []byte) error {
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+"-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(content)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
