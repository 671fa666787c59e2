package cli

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/tier"
)

func (a *app) poolCommand() *cobra.Command {
	var path string
	show := a.remote(func(ctx context.Context, c *client.Client, _ []string) error {
		pools, err := findPools(ctx, c, path)
		if err != nil {
			return err
		}
		summary, machines := poolTables(pools)
		return a.print(pools, summary, machines)
	})
	cmd := &cobra.Command{
		Use:   "pool",
		Short: "Show, grow or shrink the pools of nodes",
		Example: `  tierctl pool
  tierctl pool grow 2 --path prod/az-a
  tierctl pool shrink 1`,
		Args: takes(0, 0), RunE: show,
	}
	cmd.PersistentFlags().StringVar(&path, "path", "", "the branch whose pool is meant (default all that the daemon reaches)")
	cmd.AddCommand(
		&cobra.Command{Use: "show", Short: "Show the pools and their machines", Example: "  tierctl pool show --path az-a", Args: takes(0, 0), RunE: show},
		a.resizeCommand("grow", "Start more nodes, up to pool.max", &path, (*client.Client).Grow),
		a.resizeCommand("shrink", "Drain and stop nodes, down to pool.min; no task is ended", &path, (*client.Client).Shrink),
	)
	return cmd
}

// findPools returns the pools at and below a path, and the branches there that did not answer.
func findPools(ctx context.Context, c *client.Client, path string) ([]tier.Pool, error) {
	top, err := c.Pool(ctx, path)
	if err != nil {
		return nil, err
	}
	pools := []tier.Pool{}
	var add func(tier.Pool)
	add = func(pool tier.Pool) {
		children := pool.Children
		if pool.Children = nil; pool.Provider != "" || pool.Error != "" {
			pools = append(pools, pool)
		}
		for _, child := range children {
			add(child)
		}
	}
	add(top)
	return pools, nil
}

func poolTables(pools []tier.Pool) (summary, machines *table) {
	if len(pools) == 0 {
		return sentence("no branch here has a pool; set pool.provider on one, or try 'tierctl dev --pool-max 4'"), nil
	}
	summary = newTable("POOL", "PROVIDER", "NODES", "MIN", "MAX", "WAITING", "A NODE HAS", "ERROR")
	machines = newTable("MACHINE", "POOL", "STATE", "FOR", "ID")
	for _, p := range pools {
		summary.add(p.Path, p.Provider, strconv.Itoa(len(p.Machines)), strconv.Itoa(p.Min), strconv.Itoa(p.Max), strconv.Itoa(p.Demand), p.Node.String(), p.Error)
		for _, m := range p.Machines {
			machines.add(m.Name, p.Path, string(m.State), age(m.Since), m.ID)
		}
	}
	if len(machines.rows) == 1 {
		return summary, nil
	}
	return summary, machines
}

type resize func(*client.Client, context.Context, string, tier.Resize) (tier.Grant, error)

func (a *app) resizeCommand(way, short string, path *string, send resize) *cobra.Command {
	return &cobra.Command{
		Use: way + " [NODES]", Short: short,
		Long:    short + ". The default is one. It exits 1 if none is granted.",
		Example: "  tierctl pool " + way + " 2 --path prod/az-a",
		Args:    takes(0, 1),
		RunE: a.remote(func(ctx context.Context, c *client.Client, args []string) (err error) {
			nodes := 1
			if len(args) > 0 {
				if nodes, err = strconv.Atoi(args[0]); err != nil || nodes < 1 {
					return misusef("%q is not a number of nodes; a branch is named with --path", args[0])
				}
			}
			grant, err := send(c, ctx, *path, tier.Resize{Nodes: nodes})
			if err != nil {
				return err
			}
			said := sentence("granted %d of %s", grant.Granted, plural(nodes, "node"))
			if grant.Reason != "" {
				said.add(grant.Reason)
			}
			if err := a.print(grant, said); err != nil || grant.Granted > 0 {
				return err
			}
			return exitCode(1)
		}),
	}
}
