package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/tier"
)

func (a *app) orphansCommand() *cobra.Command {
	var end bool
	cmd := &cobra.Command{
		Use:   "orphans [OWNER...]",
		Short: "List or end the attempts of a former coordinator or branch",
		Long: `List the attempts whose coordinator or branch is not linked to the tier that
holds them. One that was restored or emptied is a new owner, and knows nothing
of what the former started: that runs on, perhaps beside a second copy.

--end ends and forgets the attempts of every owner that has been replaced. To
do so for one that has not, give its id, and be sure that it is gone for good:
it cannot link to those tiers again.`,
		Example: `  tierctl orphans
  tierctl orphans --end`,
	}
	cmd.Flags().BoolVar(&end, "end", false, "end and forget them")
	cmd.RunE = a.remote(func(ctx context.Context, c *client.Client, ids []string) error {
		found, err := c.Orphans(ctx)
		if err != nil {
			return err
		}
		for _, id := range ids {
			if !slices.ContainsFunc(found.Owners, func(o tier.AbsentOwner) bool { return o.ID == id }) {
				a.warnOfTiers(found)
				return fmt.Errorf("no tier that answers has orphans of %q; 'tierctl orphans' gives the owners' ids", id)
			}
		}
		if len(ids) > 0 {
			found.Owners = slices.DeleteFunc(found.Owners, func(o tier.AbsentOwner) bool { return !slices.Contains(ids, o.ID) })
		}
		if end {
			return a.endOrphans(ctx, c, found, len(ids) > 0)
		}
		a.warnOfTiers(found)
		return a.print(found, orphanTables(found)...)
	})
	return cmd
}

func (a *app) warnOfTiers(orphans tier.Orphans) {
	for _, warning := range orphans.Warnings {
		a.screen.note("warning: %s", warning)
	}
}

func orphanTables(orphans tier.Orphans) []*table {
	if len(orphans.Owners) == 0 {
		return []*table{sentence("No orphans were found.")}
	}
	owners, attempts := newTable("OWNER", "WAS", "AT", "REPLACED", "LIVE", "RESULTS"), newTable("ATTEMPT", "TASK", "STATE", "NODE", "OWNER")
	for _, o := range orphans.Owners {
		replaced := "no"
		if o.Replaced {
			replaced = "yes"
		}
		owners.add(o.ID, fmt.Sprint(o.Kind, " ", o.Name), o.Path, replaced, strconv.Itoa(o.Live), strconv.Itoa(o.Results))
		for _, attempt := range o.Attempts {
			attempts.add(attempt.ID, attempt.Task, string(attempt.State), attempt.Node, o.ID)
		}
		if more := o.Live - len(o.Attempts); more > 0 {
			attempts.add(fmt.Sprintf("and %d more", more), "", "", "", o.ID)
		}
	}
	if len(attempts.rows) == 1 {
		return []*table{owners}
	}
	return []*table{owners, attempts}
}

// endOrphans spares an owner that may only be down, unless it was named.
func (a *app) endOrphans(ctx context.Context, c *client.Client, found tier.Orphans, named bool) error {
	ended, live := tier.Orphans{Owners: []tier.AbsentOwner{}, Warnings: found.Warnings}, 0
	done := map[string]bool{}
	for _, o := range found.Owners {
		if done[o.ID] || (!o.Replaced && !named) {
			continue
		}
		done[o.ID] = true
		reply, err := c.EndOrphans(ctx, o.ID)
		if err != nil {
			return err
		}
		ended.Owners, ended.Warnings = append(ended.Owners, reply.Owners...), append(ended.Warnings, reply.Warnings...)
	}
	for _, o := range found.Owners {
		if !done[o.ID] {
			done[o.ID] = true
			a.screen.note("spared the %s %s, which may only be down; if it is gone for good, run 'tierctl orphans --end %s'", o.Kind, o.Name, o.ID)
		}
	}
	for _, o := range ended.Owners {
		live += o.Live
	}
	slices.Sort(ended.Warnings)
	ended.Warnings = slices.Compact(ended.Warnings)
	a.warnOfTiers(ended)
	if err := a.print(ended, sentence("Ordered %s ended.", plural(live, "orphan"))); err != nil || len(ended.Warnings) == 0 {
		return err
	}
	return exitCode(1)
}
