package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

func (a *app) treeCommand() *cobra.Command {
	var depth int
	cmd := &cobra.Command{
		Use:   "tree",
		Short: "Show the tiers and nodes, and how full they are",
		Example: `  tierctl tree
  tierctl tree --depth 2`,
		Args: takes(0, 0),
		RunE: a.remote(func(ctx context.Context, c *client.Client, _ []string) error {
			tree, err := c.Tree(ctx, depth)
			if err != nil {
				return err
			}
			return a.print(tree, treeTable(tree))
		}),
	}
	cmd.Flags().IntVar(&depth, "depth", 0, "how many levels below the daemon to show (default all)")
	return cmd
}

func treeTable(root tier.Tree) *table {
	t := newTable("NAME", "LEVEL", "STATE", "RUNNING", "CPU", "MEMORY", "NOTES")
	var add func(tree tier.Tree, lead, indent string)
	add = func(tree tier.Tree, lead, indent string) {
		total := tree.Capacity.Total
		used := total.Minus(tree.Capacity.Free)
		t.add(lead+cmp.Or(tree.Name, tree.Tier), cmp.Or(tree.Level, string(tree.Kind)), string(tree.State), strconv.Itoa(tree.Running),
			fmt.Sprintf("%s/%s", coresOf(used), coresOf(total)), fmt.Sprintf("%s/%s", task.Size(used.Memory), task.Size(total.Memory)), treeNotes(tree, used))
		for i, child := range tree.Children {
			if i < len(tree.Children)-1 {
				add(child, indent+"├─ ", indent+"│  ")
			} else {
				add(child, indent+"└─ ", indent+"   ")
			}
		}
	}
	add(root, "", "")
	return t
}

func coresOf(r task.Resources) string {
	return strconv.FormatFloat(float64(r.MilliCPU)/1000, 'f', -1, 64)
}

func treeNotes(tree tier.Tree, used task.Resources) string {
	var notes []string
	total := tree.Capacity.Total.Named
	for _, name := range slices.Sorted(maps.Keys(total)) {
		notes = append(notes, fmt.Sprintf("%s %d/%d", name, used.Named[name], total[name]))
	}
	if tree.Tier != "" && tree.Name != "" && tree.Tier != tree.Name {
		notes = append(notes, "tier "+tree.Tier)
	}
	if p := tree.Pool; p != nil && p.Provider != "" {
		notes = append(notes, fmt.Sprintf("%s pool of %d (%d to %d)", p.Provider, len(p.Machines), p.Min, p.Max))
	}
	if tree.Message != "" {
		notes = append(notes, tree.Message)
	}
	return strings.Join(notes, "; ")
}

// completePaths offers the path of each tier in the tree.
func (a *app) completePaths(cmd *cobra.Command, args []string, _ string) (paths []cobra.Completion, _ cobra.ShellCompDirective) {
	c, err := a.target.connect(1)
	if err != nil || len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	// A shell has nowhere to show an error.
	root, _ := c.Tree(cmd.Context(), 0)
	walkTree(root, "", func(path string, _ tier.Tree) { paths = append(paths, path) })
	return paths, cobra.ShellCompDirectiveNoFileComp
}

// walkTree visits each tier master with its path, in which a coordinator has no part.
func walkTree(tree tier.Tree, above string, visit func(path string, tree tier.Tree)) {
	if tree.Kind != tier.Coordinator && tree.Name != "" {
		visit(above+tree.Name, tree)
		above += tree.Name + "/"
	}
	for _, child := range tree.Children {
		walkTree(child, above, visit)
	}
}
