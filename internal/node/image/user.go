package image

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/moby/sys/user"
)

const maxAccountsBytes = 1 << 20

// Account is the image's User, in numbers.
type Account struct {
	UID, GID int
	Groups   []int
	// Home is empty if the image names none.
	Home string
}

// Account looks the image's User up in the image's own files.
func (i *Image) Account() (Account, error) {
	found, err := user.GetExecUser(i.User, &user.ExecUser{}, bytes.NewReader(i.read("etc/passwd")), bytes.NewReader(i.read("etc/group")))
	if err != nil {
		return Account{}, fmt.Errorf("its User: %w", err)
	}
	return Account{UID: found.Uid, GID: found.Gid, Groups: found.Sgids, Home: found.Home}, nil
}

// read returns a plain file from the topmost layer that has its name, or nothing.
func (i *Image) read(name string) []byte {
	for _, layer := range i.Layers {
		text, err := readIn(layer, name)
		if !errors.Is(err, fs.ErrNotExist) {
			return text
		}
	}
	return nil
}

func readIn(layer, name string) ([]byte, error) {
	root, err := os.OpenRoot(layer)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxAccountsBytes))
}
