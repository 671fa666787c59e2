package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/task"
)

func (a *app) teamsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "teams",
		Short: "Show each team's share and quota, and what it holds",
		Long: `Show each team's share and quota, and what it holds.

ENTITLED is its part of the fleet by weight, among the teams that run or wait.
USED is its part now, in the resource of which it holds the most.`,
		Example: "  tierctl teams",
		Args:    takes(0, 0),
		RunE: a.remote(func(ctx context.Context, c *client.Client, _ []string) error {
			teams, err := c.Teams(ctx)
			if err != nil {
				return needsCoordinator(err)
			}
			t := newTable("TEAM", "SHARE", "ENTITLED", "USED", "HOLDS", "QUOTA", "WAITING")
			for _, team := range teams {
				t.add(team.Name, decimal(team.Share), percent(team.Entitled), percent(team.Used), team.Running.String(), describeQuota(team.Max), strconv.Itoa(team.Waiting))
			}
			if len(teams) == 0 {
				t = sentence("no team is set, and nobody has submitted anything")
			}
			return a.print(orEmpty(teams), t)
		}),
	}
}

func decimal(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }

func percent(part float64) string { return fmt.Sprintf("%.0f%%", 100*part) }

func describeQuota(quota task.Quota) string {
	var limits []string
	if quota.MilliCPU > 0 {
		limits = append(limits, task.Resources{MilliCPU: quota.MilliCPU}.String())
	}
	if quota.Memory > 0 {
		limits = append(limits, task.Size(quota.Memory).String()+" memory")
	}
	for _, name := range slices.Sorted(maps.Keys(quota.Named)) {
		limits = append(limits, fmt.Sprint(quota.Named[name], " ", name))
	}
	if limits == nil {
		return "none"
	}
	return strings.Join(limits, ", ")
}

// otherThan leaves out the team of a user who is a team of its own.
func otherThan(owner, team string) string {
	if team == owner {
		return ""
	}
	return team
}
