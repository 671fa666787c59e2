package sweep

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"testing"
)

func TestTreeRemovesAllBelowItAndNothingElse(t *testing.T) {
	outside, top := t.TempDir(), t.TempDir()+"/top"
	err := errors.Join(os.MkdirAll(top+"/shut/read-only/empty", 0o700), os.WriteFile(outside+"/kept", nil, 0o600), os.Symlink(outside, top+"/link"))
	for i := range 2500 {
		err = errors.Join(err, os.WriteFile(fmt.Sprint(top, "/shut/read-only/", i), nil, 0o400))
	}
	if err = errors.Join(err, os.Chmod(top+"/shut/read-only", 0o500), os.Chmod(top+"/shut", 0)); err != nil {
		t.Fatal(err)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := Tree(ended, top); !errors.Is(err, context.Canceled) {
		t.Errorf("with no time, it returned %v", err)
	}
	for _, path := range []string{top, top, top + "/below/what/is/gone"} {
		if err := Tree(t.Context(), path); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := os.Lstat(top); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the tree is left: %v", err)
	}
	if _, err := os.Stat(outside + "/kept"); err != nil {
		t.Errorf("it followed a link: %v", err)
	}
}
