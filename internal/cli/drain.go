package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/tier"
)

func (a *app) drainCommand() *cobra.Command {
	var evict, resume, wait bool
	cmd := &cobra.Command{
		Use:   "drain PATH",
		Short: "Stop placing tasks on a node or zone, or resume",
		Long: `Stop placing tasks at and below a path of the tree, or resume.

Tasks there run on, unless --evict preempts them so that they start again
elsewhere. Services move one instance at a time. The end of a path is enough
where only one tier fits it.`,
		Example: `  tierctl drain --wait prod/az-a/n1
  tierctl drain --evict az-a
  tierctl drain --resume az-a`,
		Args: takes(1, 1), ValidArgsFunction: a.completePaths,
	}
	cmd.Flags().BoolVar(&evict, "evict", false, "also preempt what runs there")
	cmd.Flags().BoolVar(&resume, "resume", false, "place tasks there again")
	cmd.Flags().BoolVar(&wait, "wait", false, "return only once nothing runs there")
	cmd.MarkFlagsMutuallyExclusive("resume", "evict")
	cmd.MarkFlagsMutuallyExclusive("resume", "wait")
	cmd.RunE = a.remote(func(ctx context.Context, c *client.Client, args []string) (err error) {
		path := strings.Trim(args[0], "/")
		if path == "" {
			return misusef("the path is empty; to drain everything, name the top of the tree")
		}
		result := struct {
			Path  string     `json:"path"`
			State tier.State `json:"state"`
		}{path, tier.Draining}
		said := sentence("%s is draining; 'tierctl drain --resume %[1]s' undoes that", path)
		if resume {
			var why string
			if why, err = resumeAt(ctx, c, path); why != "" {
				said = sentence("%s has no drain of its own now, but still takes no tasks: %s", path, why)
			} else {
				result.State, said = tier.Active, sentence("%s takes tasks again", path)
			}
		} else if err = c.Drain(ctx, path, evict); err == nil && wait {
			said = sentence("%s is drained: nothing runs there", path)
			err = a.awaitEmpty(ctx, c, path)
		}
		if err != nil {
			return err
		}
		return a.print(result, said)
	})
	return cmd
}

// resumeAt lifts a tier's drain. If the tier goes on draining, it returns why.
func resumeAt(ctx context.Context, c *client.Client, path string) (why string, err error) {
	if err := c.Resume(ctx, path); err != nil {
		return "", err
	}
	// Its parent, and any tier above that was resumed just before, need a moment to pass the news on.
	for deadline := time.Now().Add(2 * time.Second); ; time.Sleep(pollEvery / 5) {
		root, err := c.Tree(ctx, 0)
		if err != nil {
			return "", err
		}
		why = ""
		walkTree(root, "", func(at string, tree tier.Tree) {
			if (strings.HasSuffix("/"+at, "/"+path) || tree.Tier == path) && tree.State == tier.Draining {
				why = tree.Message
			}
		})
		if why == "" || time.Now().After(deadline) {
			return why, nil
		}
	}
}

// awaitEmpty does not take a silent tier's word for it, since its count is old.
func (a *app) awaitEmpty(ctx context.Context, c *client.Client, path string) error {
	defer a.screen.show()
	for {
		root, err := c.Tree(ctx, 0)
		if err != nil {
			return err
		}
		// Room is held also by what is preparing, and does not run yet.
		running, found, silent, held := 0, false, false, false
		walkTree(root, "", func(at string, tree tier.Tree) {
			if strings.HasSuffix("/"+at, "/"+path) || tree.Tier == path {
				running, found = max(running, tree.Running), true
				held = held || !tree.Capacity.Free.Equal(tree.Capacity.Total)
				walkTree(tree, "", func(_ string, below tier.Tree) { silent = silent || below.State == tier.Unreachable })
			}
		})
		switch {
		case !found || silent:
			return fmt.Errorf("%s is draining, but not all of it answers, so tasks may be running there; see 'tierctl tree'", path)
		case running == 0 && !held:
			return nil
		}
		a.screen.show(fmt.Sprintf("%s still runs %s", path, plural(running, "task")))
		time.Sleep(pollEvery)
	}
}
