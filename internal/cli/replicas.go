package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

func (a *app) replicasCommand() *cobra.Command {
	// then makes a command that lists the replicas once it has changed them.
	then := func(change func(context.Context, *client.Client, string) error) runner {
		return a.remote(func(ctx context.Context, c *client.Client, args []string) error {
			if change != nil {
				if err := change(ctx, c, args[0]); err != nil {
					return err
				}
			}
			replicas, err := c.Replicas(ctx)
			if err != nil {
				return err
			}
			t := newTable("ID", "URL", "LEADER", "VOTER")
			for _, r := range replicas {
				t.add(r.ID, r.URL, strconv.FormatBool(r.Leader), strconv.FormatBool(r.Voter))
			}
			return a.print(orEmpty(replicas), t)
		})
	}
	add := func(ctx context.Context, c *client.Client, url string) error { return c.AddReplica(ctx, url) }
	cmd := &cobra.Command{
		Use:   "replicas",
		Short: "List, add or remove the replicas of the coordinator or branch at --url",
		Example: `  tierctl replicas
  tierctl replicas add https://c4:7700
  tierctl replicas remove https://c1:7700`,
		Args: takes(0, 0), RunE: then(nil),
	}
	cmd.AddCommand(
		&cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List the replicas", Example: "  tierctl replicas list", Args: takes(0, 0), RunE: then(nil)},
		&cobra.Command{
			Use: "add URL", Short: "Make a running daemon, with the same name and token, a replica",
			Example: "  tierctl replicas add https://c4:7700", Args: takes(1, 1), RunE: then(add),
		},
		&cobra.Command{
			Use: "remove ID|URL", Aliases: []string{"rm"}, Short: "Take a replica out of the group",
			Example: "  tierctl replicas remove https://c1:7700", Args: takes(1, 1), RunE: then(removeReplica),
		},
	)
	return cmd
}

func removeReplica(ctx context.Context, c *client.Client, which string) error {
	replicas, err := c.Replicas(ctx)
	if err != nil {
		return err
	}
	replicas = slices.DeleteFunc(replicas, func(r tier.Replica) bool { return r.ID != which && r.URL != strings.TrimRight(which, "/") })
	if len(replicas) != 1 {
		return fmt.Errorf("%q names %s; give one of the ids that 'tierctl replicas' lists", which, plural(len(replicas), "replica"))
	}
	return c.RemoveReplica(ctx, replicas[0].ID)
}

func (a *app) backupCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "backup FILE",
		Short: "Save the records of the coordinator or branch at --url",
		Long: `Save the records of the coordinator or branch at --url, while it runs.

The file is replaced only once the backup is whole, and only you can read it,
since tasks' environments are in it. - is standard output.`,
		Example: "  tierctl backup coordinator.backup",
		Args:    takes(1, 1),
		RunE: a.remote(func(ctx context.Context, c *client.Client, args []string) error {
			if args[0] == "-" {
				if terminal(a.out) >= 0 {
					return misusef("a backup is not text; name a file, or pipe it to a program")
				}
				return c.Backup(ctx, a.out)
			}
			ctx, stop := interruptible(ctx)
			defer stop(nil)
			size, err := saveBackup(ctx, c, args[0])
			if err != nil {
				return err
			}
			saved := struct {
				File  string `json:"file"`
				Bytes int64  `json:"bytes"`
			}{args[0], size}
			return a.print(saved, sentence("saved %s in %s", task.Size(size), args[0]))
		}),
	}
}

func saveBackup(ctx context.Context, c *client.Client, file string) (size int64, err error) {
	if info, err := os.Stat(file); err == nil && !info.Mode().IsRegular() {
		return 0, fmt.Errorf("%s is not a plain file; name one, or give - for standard output", file)
	}
	partial, err := os.CreateTemp(filepath.Dir(file), filepath.Base(file)+".partial-*")
	if err != nil {
		return 0, err
	}
	defer os.Remove(partial.Name())
	defer partial.Close()
	if err := c.Backup(ctx, partial); err != nil {
		return 0, err
	}
	info, err := partial.Stat()
	if err := errors.Join(err, partial.Sync()); err != nil {
		return 0, err
	}
	return info.Size(), os.Rename(partial.Name(), file)
}
