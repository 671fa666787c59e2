package cli

import (
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tasktier/tasktier/internal/text/number"
	"github.com/tasktier/tasktier/task"
)

// readAsInFiles makes the integer and duration flags of a command, and of those below it, read as
// they do in files and settings. By itself pflag takes 010 for eight, and knows no days.
func readAsInFiles(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		switch flag.Value.Type() {
		case "int", "int64", "uint", "uint64":
			flag.Value = wholeValue{flag.Value}
		case "duration":
			if flag.Value = (durationValue{flag.Value}); flag.DefValue == "0s" {
				flag.DefValue = "0" // which --help leaves out
			}
		}
	})
	for _, sub := range cmd.Commands() {
		readAsInFiles(sub)
	}
}

type wholeValue struct{ pflag.Value }

func (v wholeValue) Set(text string) error {
	n, err := number.Whole(text)
	if err != nil {
		return err
	}
	return v.Value.Set(strconv.FormatInt(n, 10))
}

type durationValue struct{ pflag.Value }

func (v durationValue) Set(text string) error {
	var d task.Duration
	if err := d.UnmarshalText([]byte(text)); err != nil {
		return err
	}
	return v.Value.Set(time.Duration(d).String())
}
