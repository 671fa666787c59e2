package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/spf13/pflag"

	"github.com/tasktier/tasktier/internal/text/number"
	"github.com/tasktier/tasktier/task"
)

// specFlags is the flags of run that describe a task.
type specFlags struct {
	spec                            task.Spec
	placement                       task.Placement
	cpu, memory, timeout            string
	gpu, priority                   int
	env, labels, require, resources []string
}

func (f *specFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&f.spec.ID, "id", "", "name the task or array, so that running this again makes no second one")
	flags.StringVar(&f.cpu, "cpu", "1", "`CORES` to set aside for each task, such as 0.5 or 500m; it is also the task's weight\n"+
		"on a busy node, and no limit: a task may use cores that are idle")
	flags.StringVar(&f.memory, "memory", "", "memory for each task, a `SIZE` such as 512MiB (default no limit)")
	flags.IntVar(&f.gpu, "gpu", 0, "GPUs for each task")
	flags.StringArrayVar(&f.resources, "resource", nil, "a named resource, as `NAME=UNITS` (repeatable)")
	flags.StringArrayVarP(&f.env, "env", "e", nil, "set `NAME=VALUE`, or with NAME alone pass on yours (repeatable)")
	flags.StringArrayVar(&f.labels, "label", nil, "label the task with `NAME=VALUE` (repeatable)")
	flags.StringVar(&f.spec.Dir, "dir", "", "the working `DIRECTORY` on the node (default a fresh one)")
	flags.StringVar(&f.spec.Image, "image", "", "run it in a container of this `IMAGE`")
	flags.BoolVarP(&f.spec.Stdin, "stdin", "i", false, "send it this standard input; it is then never retried or rerun")
	flags.BoolVarP(&f.spec.TTY, "tty", "t", false, "with -i, give it a terminal")
	flags.StringSliceVar(&f.spec.After, "after", nil, "wait for the task or job with this `ID` to succeed, and fail if it does not (repeatable)")
	flags.StringVar(&f.spec.Route, "route", "", "the coordinator's route to take")
	flags.IntVar(&f.priority, "priority", 0, "higher goes first (default the route's)")
	flags.IntVar(&f.spec.Retries, "retries", 0, "how many times to start again after the task's own failure")
	flags.StringVar(&f.timeout, "timeout", "", "end an attempt after this `DURATION`, such as 30s, 2h or 1d")
	flags.StringVar(&f.placement.Node, "node", "", "run only on this node, by name, path or URL")
	flags.StringVar(&f.placement.Key, "key", "", "prefer the node that other tasks with this key went to")
	flags.StringArrayVar(&f.require, "require", nil, "run only on nodes with the label `NAME=VALUE` (repeatable)")
}

// build returns a spec that is valid, if command is.
func (f *specFlags) build(flags *pflag.FlagSet, command []string) (task.Spec, error) {
	spec, placement := f.spec, f.placement
	var faults [6]error
	if spec.Command = command; flags.Changed("after") && len(spec.After) == 0 {
		return spec, errors.New("--after: the id is empty")
	}
	spec.Env, faults[0] = pairs("--env", f.env, os.LookupEnv)
	spec.Labels, faults[1] = pairs("--label", f.labels, nil)
	placement.Require, faults[2] = pairs("--require", f.require, nil)
	spec.Resources, faults[3] = f.request()
	if f.timeout != "" {
		faults[4] = ofFlag("--timeout", spec.Timeout.UnmarshalText([]byte(f.timeout)))
	}
	if spec.Dir != "" && !filepath.IsAbs(spec.Dir) {
		spec.Dir, faults[5] = filepath.Abs(spec.Dir)
	}
	if flags.Changed("priority") {
		spec.Priority = &f.priority
	}
	if !reflect.ValueOf(placement).IsZero() {
		spec.Placement = &placement
	}
	if err := errors.Join(faults[:]...); err != nil || len(command) == 0 {
		return spec, err
	}
	if spec.TTY && !spec.Stdin {
		return spec, errors.New("-t needs -i, as in: tierctl run -it -- bash")
	}
	return spec, spec.Validate()
}

func ofFlag(flag string, err error) error {
	if fault, ok := errors.AsType[*task.FieldError](err); ok {
		err = errors.New(fault.Message)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", flag, err)
	}
	return nil
}

func (f *specFlags) request() (task.Request, error) {
	var r task.Request
	var err error
	if r.MilliCPU, err = number.MilliCPU(f.cpu); err != nil {
		return r, ofFlag("--cpu", err)
	}
	if f.memory != "" {
		size, err := task.ParseSize(f.memory)
		if err == nil && size > 0 && size < 1<<20 {
			err = fmt.Errorf("%s is only %s; give a unit, as in 512MiB", f.memory, size)
		}
		if r.Memory = int64(size); err != nil {
			return r, ofFlag("--memory", err)
		}
	}
	named, err := pairs("--resource", f.resources, nil)
	if r.Named = map[string]int64{}; f.gpu != 0 {
		r.Named["gpu"] = int64(f.gpu)
	}
	for name, text := range named {
		if r.Named[name], err = number.Whole(text); err != nil {
			return r, fmt.Errorf("--resource %s: %q is not a whole number", name, text)
		}
	}
	return r, err
}

// pairs reads NAME=VALUE flags. Lookup, if set, finds the value of a NAME that has none.
func pairs(flag string, given []string, lookup func(string) (string, bool)) (map[string]string, error) {
	var all map[string]string
	for _, pair := range given {
		name, value, found := strings.Cut(pair, "=")
		if !found && lookup != nil {
			if value, found = lookup(name); !found {
				return nil, fmt.Errorf("%s %s: that variable is not set here; write %[2]s=VALUE", flag, name)
			}
		}
		if !found || name == "" {
			return nil, fmt.Errorf("%s %s: write it as NAME=VALUE", flag, pair)
		}
		if all == nil {
			all = map[string]string{}
		}
		all[name] = value
	}
	return all, nil
}
