package cli

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/internal/text/number"
	"github.com/tasktier/tasktier/task"
)

func (a *app) serviceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "service [NAME]",
		Short: "List, show, scale or delete services",
		Long:  "List, show, scale or delete services. 'tierctl submit' creates and updates them.",
		Example: `  tierctl service
  tierctl service show web
  tierctl service scale web 5
  tierctl service delete web`,
		Args: takes(0, 1),
		RunE: a.remote(func(ctx context.Context, c *client.Client, args []string) error {
			if len(args) == 0 {
				return a.listServices(ctx, c, args)
			}
			return a.showService(ctx, c, args)
		}),
	}
	cmd.AddCommand(
		&cobra.Command{
			Use: "list", Aliases: []string{"ls"}, Short: "List the services",
			Example: "  tierctl service list", Args: takes(0, 0), RunE: a.remote(a.listServices),
		},
		&cobra.Command{
			Use: "show NAME", Aliases: []string{"status", "get"}, Short: "Show a service's instances and their addresses",
			Example: "  tierctl service show web", Args: takes(1, 1), RunE: a.remote(a.showService),
		},
		&cobra.Command{
			Use: "scale NAME REPLICAS", Short: "Change how many instances run, and touch no other",
			Example: "  tierctl service scale web 5", Args: takes(2, 2), RunE: a.remote(a.scaleService),
		},
		&cobra.Command{
			Use: "wait NAME", Short: "Wait until every instance is healthy and up to date; exit 1 if a roll halts",
			Example: "  tierctl service wait web", Args: takes(1, 1), RunE: a.remote(a.waitForService),
		},
		&cobra.Command{
			Use: "delete NAME", Aliases: []string{"rm"}, Short: "End a service's instances, and remove it",
			Example: "  tierctl service delete web", Args: takes(1, 1), RunE: a.remote(a.deleteService),
		},
	)
	return cmd
}

func serviceTable(services ...task.ServiceStatus) *table {
	t := newTable("SERVICE", "STATE", "HEALTHY", "REVISION", "OWNER", "MESSAGE")
	for _, s := range services {
		healthy := 0
		for _, instance := range s.Instances {
			if instance.Healthy {
				healthy++
			}
		}
		t.add(s.Name, string(s.State), fmt.Sprintf("%d/%d", healthy, s.Replicas), strconv.Itoa(s.Revision), s.Owner, s.Message)
	}
	return t
}

func (a *app) listServices(ctx context.Context, c *client.Client, _ []string) error {
	services, err := c.Services(ctx)
	if err != nil {
		return needsCoordinator(err)
	}
	return a.print(orEmpty(services), serviceTable(services...))
}

func (a *app) showService(ctx context.Context, c *client.Client, args []string) error {
	s, err := c.Service(ctx, args[0])
	if err != nil {
		return err
	}
	instances := newTable("TASK", "NODE", "HEALTHY", "REVISION", "RESTARTS", "ADDRESSES", "STATE")
	for _, i := range s.Instances {
		instances.add(i.Task, i.Node, strconv.FormatBool(i.Healthy), strconv.Itoa(i.Revision), strconv.Itoa(i.Restarts),
			namesAndValues(i.Addresses), outcome(i.State, i.Reason, i.Message))
	}
	return a.printFitted(s, serviceTable(s), instances)
}

func (a *app) scaleService(ctx context.Context, c *client.Client, args []string) error {
	replicas, err := number.Whole(args[1])
	if err != nil || replicas < 0 {
		return misusef("%q is not a number of replicas", args[1])
	}
	s, err := c.Service(ctx, args[0])
	switch {
	case err != nil:
		return err
	case s.State == task.ServiceStopping:
		return fmt.Errorf("%s has been deleted; submit it again to bring it back", s.Name)
	case s.Task == nil || s.Task.Notify != nil:
		return fmt.Errorf(`the daemon does not show all of %s, such as a notify token; change "replicas" in its file and submit that`, s.Name)
	}
	if s, err = c.PutService(ctx, task.Service{Name: s.Name, Task: *s.Task, Health: s.Health, Replicas: new(int(replicas))}); err != nil {
		return err
	}
	return a.print(s, serviceTable(s))
}

func (a *app) waitForService(ctx context.Context, c *client.Client, args []string) error {
	s, err := c.Service(ctx, args[0])
	if err == nil {
		s, err = a.awaitService(ctx, s)
	}
	if err != nil {
		return err
	}
	return a.print(s, serviceTable(s))
}

func (a *app) awaitService(ctx context.Context, s task.ServiceStatus) (task.ServiceStatus, error) {
	defer a.screen.show()
	c, err := a.target.connect(patiently)
	for err == nil && s.State != task.ServiceReady {
		if s.State == task.ServiceHalted || s.State == task.ServiceStopping {
			return s, fmt.Errorf("%s is %s", s.Name, because(task.Reason(s.State), s.Message))
		}
		a.screen.show(serviceTable(s).lines()...)
		time.Sleep(pollEvery / 2)
		s, err = c.Service(ctx, s.Name)
	}
	return s, err
}

func (a *app) deleteService(ctx context.Context, c *client.Client, args []string) error {
	if err := c.DeleteService(ctx, args[0]); err != nil {
		return err
	}
	return a.print(task.ServiceStatus{Name: args[0], State: task.ServiceStopping, Instances: []task.Instance{}}, sentence("%s is stopping", args[0]))
}
