package cli

import (
	"context"
	"encoding/csv"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/internal/text/textfile"
	"github.com/tasktier/tasktier/tier"
)

func (a *app) sqlCommand() *cobra.Command {
	var format string
	var asCSV, noHeader bool
	cmd := &cobra.Command{
		Use:   "sql QUERY",
		Short: "Query the fleet in SQL",
		Long: `Query the fleet in SQLite's dialect. - reads the query from standard input.

The tables are tasks, attempts, nodes, tiers, jobs, schedules, services, locks, teams and usage.
If part of the tree did not answer, the rows are printed with a warning and
tierctl exits 3, so that a script never takes a short count for a true one.`,
		Example: `  tierctl sql "SELECT node, count(*) FROM tasks WHERE state = 'RUNNING' GROUP BY node"
  tierctl sql --format csv "SELECT * FROM system.runtime.nodes" > nodes.csv
  n=$(tierctl sql --no-header "SELECT count(*) FROM tasks WHERE node = 'n1'")`,
		Args: takes(1, 1),
	}
	cmd.Flags().StringVar(&format, "format", "table", "table, csv or json")
	cmd.Flags().BoolVar(&asCSV, "csv", false, "the same as --format csv")
	cmd.Flags().BoolVar(&noHeader, "no-header", false, "leave out the names of the columns")
	cmd.RunE = a.remote(func(ctx context.Context, c *client.Client, args []string) error {
		if err := a.takeFormat(&format); err != nil {
			return err
		}
		query, err := a.readQuery(args[0])
		if err != nil {
			return err
		}
		result, err := c.SQL(ctx, query)
		if err == nil {
			err = a.printRows(result, asCSV || format == "csv", !noHeader)
		}
		if err != nil || len(result.Warnings) == 0 {
			return err
		}
		for _, warning := range result.Warnings {
			a.screen.note("warning: %s", warning)
		}
		return exitCode(3)
	})
	return cmd
}

// takeFormat checks --format, and puts it in lower case.
func (a *app) takeFormat(format *string) error {
	if *format = strings.ToLower(*format); *format != "table" && *format != "csv" && *format != "json" {
		return misusef("--format: %q is not one of table, csv and json", *format)
	}
	a.json = a.json || *format == "json"
	return nil
}

func (a *app) readQuery(arg string) (string, error) {
	if arg != "-" {
		return arg, nil
	}
	_, data, err := a.readInput(arg)
	if err != nil {
		return "", err
	}
	return textfile.Decode(data)
}

func (a *app) printRows(result tier.Table, asCSV, header bool) error {
	t := &table{}
	if header {
		t.add(result.Columns...)
	}
	for _, row := range result.Rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			if cell != nil {
				cells[i] = fmt.Sprint(cell)
			} else if !asCSV {
				cells[i] = "NULL"
			}
		}
		t.add(cells...)
	}
	if !asCSV || a.json {
		return a.print(result, t)
	}
	return a.printCSV(t)
}

// printCSV leaves the cells exact, unless they go to a terminal.
func (a *app) printCSV(t *table) error {
	if terminal(a.out) >= 0 {
		for _, row := range t.rows {
			for i := range row {
				row[i] = clean(row[i])
			}
		}
	}
	return csv.NewWriter(a.out).WriteAll(t.rows)
}
