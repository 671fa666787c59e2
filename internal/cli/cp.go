package cli

import (
	"cmp"
	"context"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/internal/archive"
)

func (a *app) cpCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "cp ID:PATH LOCAL",
		Short: "Copy a file or folder from a task's directory, running or finished",
		Long: `Copy a file or folder from a task's directory, running or finished.

As with cp -r, it lands inside LOCAL if that is a folder, and otherwise becomes
LOCAL. An empty PATH is all of the directory, and a LOCAL of - writes a tar.
Links that lead out of what is copied, devices, pipes and sockets are left out.`,
		Example: `  tierctl cp wiki-7:out/index.db .
  tierctl cp wiki-7: everything
  tierctl cp wiki-7:logs - | tar t`,
		Args: takes(2, 2),
		RunE: a.remote(func(ctx context.Context, c *client.Client, args []string) error {
			id, name, found := strings.Cut(args[0], ":")
			if !found || args[1] == "" {
				return misusef("cp copies from a task, as in: tierctl cp ID:PATH LOCAL; to put a file in one, use run --send or exec -i")
			}
			ctx, stop := interruptible(ctx)
			defer stop(nil)
			tar, err := c.TaskFiles(ctx, id, name)
			if err != nil {
				return err
			}
			defer tar.Close()
			if args[1] == "-" {
				_, err = io.Copy(a.out, tar)
			} else {
				err = unpackAs(ctx, tar, path.Base(path.Clean(name)), args[1])
			}
			return cmp.Or(context.Cause(ctx), err)
		}),
	}
}

// unpackAs writes a tar whose names begin with base, which may be ".".
func unpackAs(ctx context.Context, tar io.Reader, base, local string) error {
	unpack := func(dir string) error {
		root, err := os.OpenRoot(dir)
		if err != nil {
			return err
		}
		defer root.Close()
		_, err = archive.Unpack(ctx, tar, root, archive.Options{})
		return err
	}
	if info, err := os.Stat(local); (err == nil && info.IsDir()) || base == "." || strings.HasSuffix(local, "/") {
		if err := os.MkdirAll(local, 0o777); err != nil {
			return err
		}
		return unpack(local)
	}
	beside, err := os.MkdirTemp(filepath.Dir(local), ".tierctl-cp-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(beside)
	if err := unpack(beside); err != nil {
		return err
	}
	return os.Rename(filepath.Join(beside, base), local)
}
