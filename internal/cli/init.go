package cli

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tasktier/tasktier/internal/cli/deploy"
)

func (a *app) initCommand() *cobra.Command {
	var o initOptions
	cmd := &cobra.Command{
		Use:   "init DIR",
		Short: "Write the properties, tokens and certificates of a fleet",
		Long: `Write the properties, tokens and certificates of a fleet: a coordinator, a
cluster, its zones and their nodes. HOSTS is names or IP addresses, with commas
between. Each host gets DIR/hosts/HOST, whose files belong in its /etc/tasktier.

It calls no host. It saves the description in DIR, so a later run needs only
what is new, and keeps every token, key, certificate and edit that is there.

A user or team takes the ends of its settings' keys: role, team and max_priority;
share, max.cpu, max.memory, max.gpu and max_pending. KEY= removes one. A user
who is no admin starts with max_priority=0. See docs/install.md.`,
		Example: `  tierctl init fleet --coordinator head --nodes n1,n2,n3
  tierctl init fleet --coordinator c1,c2,c3 \
      --zone az-a=a1,a2,a3 --nodes az-a=n1,n2 \
      --zone az-b=b1,b2,b3 --nodes az-b=n3,n4
  tierctl init fleet --nodes az-a=n5
  tierctl init fleet --user ann,team=ml --team ml,share=3,max.cpu=200
  tierctl init fleet --rotate tree.token`,
		Args: takes(1, 1),
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringArrayVar(&o.coordinator, "coordinator", nil, "the `HOSTS` of the coordinator's replicas: 1, 3 or 5")
	flags.StringArrayVar(&o.cluster, "cluster", nil, "the `HOSTS` of the top branch's replicas (default the coordinator's)")
	flags.StringVar(&o.given.Cluster.Name, "name", "prod", "the top branch's `NAME`")
	flags.StringArrayVar(&o.zones, "zone", nil, "a zone and the hosts of its replicas, as `ZONE=HOSTS` (repeatable)")
	flags.StringArrayVar(&o.nodes, "nodes", nil, "a zone's nodes, as `ZONE=HOSTS`; HOSTS alone go below the top branch (repeatable)")
	flags.IntVar(&o.given.Port, "port", 7700, "the coordinator's port, from which the others are counted")
	flags.StringVar(&o.given.TaskUser, "task-user", "tasktier-task", "the `USER` that tasks run as; '' is the node master's own")
	flags.StringVar(&o.given.ConfigDir, "config-dir", "/etc/tasktier", "the `DIR` that a host's files will be in")
	flags.StringVar(&o.given.DataDir, "data-dir", "/var/lib/tasktier", "the `DIR` that a host's daemons keep their data below")
	flags.StringArrayVar(&o.users, "user", nil, "add or change a user, as `NAME[,KEY=VALUE...]` (repeatable)")
	flags.StringArrayVar(&o.teams, "team", nil, "set a team's share and quotas, as `NAME,KEY=VALUE...` (repeatable)")
	flags.StringArrayVar(&o.removeNodes, "remove-nodes", nil, "take these `HOSTS`' nodes out of the description")
	flags.StringArrayVar(&o.removeUsers, "remove-user", nil, "remove this `USER` and its token (repeatable)")
	flags.StringVar(&o.rotate, "rotate", "", "take the next step in replacing `FILE`: tree.token, coordinator.token, users/USER.token, ca.crt or host.crt")
	cmd.RunE = local(func(_ context.Context, args []string) error {
		dir := args[0]
		saved, err := deploy.Load(dir)
		if err != nil {
			return err
		}
		if saved == nil && o.coordinator == nil {
			return misusef("--coordinator: give the hosts of its replicas; %s has no %s, so this run needs the whole description", dir, deploy.Description)
		}
		plan, err := o.applyTo(saved, flags.Changed)
		if err != nil {
			return misuse{err}
		}
		var outcome *deploy.Outcome
		if flags.Changed("rotate") {
			outcome, err = deploy.Rotate(dir, plan, o.rotate)
		} else {
			outcome, err = deploy.Write(dir, plan)
		}
		if err != nil {
			return err
		}
		return a.printInit(dir, plan, outcome)
	})
	return cmd
}

func (a *app) printInit(dir string, plan *deploy.Plan, outcome *deploy.Outcome) error {
	for _, file := range outcome.Differing {
		a.screen.note("kept %s, which is not what the description gives; remove it to have it written again", filepath.Join(dir, file))
	}
	for _, warning := range outcome.Warnings {
		a.screen.note("warning: %s", warning)
	}
	next := &table{}
	next.add("Files written", fmt.Sprintf("%d; keep %s private", len(outcome.Written), dir))
	putFiles := "put the files of " + filepath.Join(dir, "hosts", "HOST") + " in its " + plan.ConfigDir
	if r := outcome.Rotation; r != nil {
		next.add("Rotating "+r.File, fmt.Sprintf("Step %d of %d", r.Step, r.Steps))
		next.add("For each host", putFiles+", and reload its units")
		if r.Step < r.Steps {
			next.add("Once all have", shellWords("tierctl", "init", dir, "--rotate", r.File))
			next.add("Before the last step", "whoever else has a copy of "+filepath.Join(dir, r.File)+" needs the new one")
		}
		return a.print(outcome, next)
	}
	daemons := newTable("HOST", "UNIT", "URL", "GOSSIP")
	for _, d := range outcome.Daemons {
		daemons.add(d.Host, d.Unit, d.URL, strings.Trim(fmt.Sprint(d.Gossip), "[]"))
	}
	next.add("For each host", putFiles+", and start or reload its units")
	for _, user := range slices.Sorted(maps.Keys(plan.Users)) {
		if token := deploy.UserToken(user); slices.Contains(outcome.Written, token) {
			next.add("Give to "+user, filepath.Join(dir, token)+" and "+filepath.Join(dir, "ca.crt"))
		}
	}
	next.add("Then, here", shellWords(".", filepath.Join(dir, deploy.Environment))+" && tierctl tree")
	return a.print(outcome, daemons, next)
}
