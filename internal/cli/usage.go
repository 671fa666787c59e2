package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/task"
)

func (a *app) usageCommand() *cobra.Command {
	var month, from, to, format string
	var by []string
	cmd := &cobra.Command{
		Use:   "usage",
		Short: "Add up who held what, and for how long",
		Long: `Add up the resources that attempts held, times how long they ran. Failed and
preempted attempts count too. Days are in UTC; with none given, all that are kept.

The table is in hours. CSV and JSON are in seconds, with memory in bytes.`,
		Example: `  tierctl usage --month 2026-01
  tierctl usage --from 2026-01-05 --to 2026-01-12 --by owner,day
  tierctl usage --month 2026-01 --by team,label:project --format csv > bill.csv`,
		Args: takes(0, 0),
	}
	flags := cmd.Flags()
	flags.StringVar(&month, "month", "", "only this month, as `YYYY-MM`")
	flags.StringVar(&from, "from", "", "the first day, as `YYYY-MM-DD`")
	flags.StringVar(&to, "to", "", "the day after the last, as `YYYY-MM-DD`")
	flags.StringSliceVar(&by, "by", []string{"team"}, "any of team, owner, route, day and label:KEY")
	flags.StringVar(&format, "format", "table", "table, csv or json")
	cmd.MarkFlagsMutuallyExclusive("month", "from")
	cmd.MarkFlagsMutuallyExclusive("month", "to")
	cmd.RunE = a.remote(func(ctx context.Context, c *client.Client, _ []string) error {
		query, err := usageQuery(month, from, to, by)
		if err := cmp.Or(err, a.takeFormat(&format)); err != nil {
			return misuse{err}
		}
		lines, err := c.Usage(ctx, query)
		switch {
		case err != nil:
			return needsCoordinator(err)
		case format == "csv" && !a.json:
			return a.printCSV(usageSheet(lines, query.By))
		case len(lines) == 0:
			return a.print(orEmpty(lines), sentence("nothing ran in that time"))
		}
		return a.print(lines, usageTable(lines, query.By))
	})
	return cmd
}

func usageQuery(month, from, to string, by []string) (task.UsageQuery, error) {
	var faults []error
	parse := func(flag, text, layout, example string) time.Time {
		t, err := time.Parse(layout, text)
		if err != nil && text != "" {
			faults = append(faults, fmt.Errorf("%s: %q is not written as %s is", flag, text, example))
		}
		return t
	}
	query := task.UsageQuery{From: parse("--from", from, time.DateOnly, "2026-01-31"), To: parse("--to", to, time.DateOnly, "2026-01-31")}
	if month != "" {
		query.From = parse("--month", month, "2006-01", "2026-01")
		query.To = query.From.AddDate(0, 1, 0)
	}
	for _, name := range by {
		if name = strings.TrimSpace(name); name != "" {
			query.By = append(query.By, name)
		}
	}
	if query.By == nil {
		query.By = []string{"team"}
	}
	return query, errors.Join(faults...)
}

// groupCells returns whose a line is.
func groupCells(line task.Usage, by []string) (cells []string) {
	fields := map[string]string{"team": line.Team, "owner": line.Owner, "route": line.Route, "day": line.Day}
	for _, name := range by {
		cells = append(cells, cmp.Or(fields[name], line.Labels[strings.TrimPrefix(name, "label:")]))
	}
	return cells
}

// resourceNames puts cpu and memory first.
func resourceNames(seconds map[string]float64) []string {
	named := slices.DeleteFunc(slices.Sorted(maps.Keys(seconds)), func(name string) bool { return name == "cpu" || name == "memory" })
	return append([]string{"cpu", "memory"}, named...)
}

// inHours returns a resource's total in hours, and its unit.
func inHours(seconds map[string]float64, name string) (amount, unit string) {
	hours, unit := seconds[name]/3600, name
	switch name {
	case "cpu":
		unit = "core"
	case "memory":
		hours, unit = hours/(1<<30), "GiB"
	}
	return strconv.FormatFloat(hours, 'f', 3, 64), unit + "-hours"
}

func usageTable(lines []task.Usage, by []string) *table {
	resources, header := resourceNames(lines[0].Seconds), append(slices.Clone(by), "attempts")
	for _, name := range resources {
		_, unit := inHours(nil, name)
		header = append(header, unit)
	}
	for i := range header {
		header[i] = strings.ToUpper(header[i])
	}
	t := newTable(header...)
	for _, line := range lines {
		cells := append(groupCells(line, by), strconv.FormatInt(line.Attempts, 10))
		if line.Estimated > 0 {
			cells[len(by)] += fmt.Sprintf(" (%d estimated)", line.Estimated)
		}
		for _, name := range resources {
			amount, _ := inHours(line.Seconds, name)
			cells = append(cells, amount)
		}
		t.add(cells...)
	}
	return t
}

func usageSheet(lines []task.Usage, by []string) *table {
	resources, header := resourceNames(nil), append(slices.Clone(by), "attempts", "estimated")
	if len(lines) > 0 {
		resources = resourceNames(lines[0].Seconds)
	}
	for _, name := range resources {
		header = append(header, name+"_seconds")
	}
	t := newTable(header...)
	for _, line := range lines {
		cells := groupCells(line, by)
		for i := range cells {
			cells[i] = asText(cells[i])
		}
		cells = append(cells, strconv.FormatInt(line.Attempts, 10), strconv.FormatInt(line.Estimated, 10))
		for _, name := range resources {
			cells = append(cells, decimal(line.Seconds[name]))
		}
		t.add(cells...)
	}
	return t
}

// asText puts an apostrophe before a cell that a spreadsheet would take for a formula.
func asText(cell string) string {
	if strings.IndexAny(strings.TrimLeftFunc(cell, unicode.IsSpace), "=+-@") == 0 || strings.IndexAny(cell, "\t\r\n") == 0 {
		return "'" + cell
	}
	return cell
}

// describeJobUsage reads like "0.250 core-hours in 40 attempts; they used 31% of their CPU".
func describeJobUsage(u *task.JobUsage) string {
	if u == nil {
		return ""
	}
	var held, used []string
	for _, name := range resourceNames(u.Seconds) {
		if amount, unit := inHours(u.Seconds, name); name == "cpu" || u.Seconds[name] > 0 {
			held = append(held, amount+" "+unit)
		}
	}
	if u.CPUUsed != nil {
		used = append(used, percent(*u.CPUUsed)+" of the CPU")
	}
	if u.MemoryUsed != nil {
		used = append(used, "at most "+percent(*u.MemoryUsed)+" of the memory")
	}
	text := strings.Join(held, ", ") + " in " + plural(int(u.Attempts), "attempt")
	if used != nil {
		text += "; used " + strings.Join(used, " and ") + " asked for"
	}
	return text
}
