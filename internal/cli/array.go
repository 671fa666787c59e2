package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/task"
)

const (
	// stageBytes keeps each stage of an array within the limit on a request.
	stageBytes = 24 << 20
	// mostEchoed is the largest array whose output is printed unasked. Fetching a task's output
	// costs more than running a short one.
	mostEchoed = 1000
)

type arrayFlags struct {
	count, maxParallel int
	eachLine, output   string
	null               bool
	grid               []string
}

func (f *arrayFlags) add(flags *pflag.FlagSet) {
	flags.IntVarP(&f.count, "count", "n", 0, "run `N` tasks, each with its TASK_INDEX")
	flags.StringVar(&f.eachLine, "each-line", "", "run a task for each line of `FILE` (- is standard input); the line replaces {}\n"+
		"in the command or is appended, and with no command is run by sh -c")
	flags.BoolVarP(&f.null, "null", "0", false, "the entries of --each-line end in NUL, as find -print0 writes them")
	flags.StringArrayVar(&f.grid, "grid", nil, "run a task for each combination of `NAME=VALUE,VALUE` (repeatable); a value\n"+
		"replaces {NAME} in the command and in --env, and is a label of the task")
	flags.IntVar(&f.maxParallel, "max-parallel", 0, "run at most `N` of an array's tasks at once")
	flags.StringVar(&f.output, "output", "auto", "print an array's output, task by task in order: all, none, or auto (up to 1000 tasks)")
}

// array is a job of like tasks. It has several stages only if one request could not hold it.
type array struct {
	stages []task.Stage
	// lines, for --each-line, has the line of each task. For --grid it has its values, with no number.
	lines []line
	// after is the job's.
	after []string
}

// name is what an error calls the line.
func (l line) name() string {
	if l.number == 0 {
		return shorten(l.text, 100)
	}
	return "line " + strconv.Itoa(l.number)
}

// lineCommand splits a command into the start that all tasks share, and the rest for one line.
func lineCommand(command []string) (shared []string, rest func(line string) []string) {
	at := slices.IndexFunc(command, func(arg string) bool { return strings.Contains(arg, "{}") })
	switch {
	case len(command) == 0:
		return []string{"sh", "-c"}, func(line string) []string { return []string{line} }
	case at < 0:
		return command, func(line string) []string { return []string{line} }
	}
	return sharedStart(command, at), func(line string) []string {
		args := make([]string, len(command)-at)
		for i, arg := range command[at:] {
			args[i] = strings.ReplaceAll(arg, "{}", line)
		}
		return args
	}
}

// sharedStart returns a stage's command, for tasks that differ from the argument at this index on.
func sharedStart(command []string, at int) []string {
	if at == 0 {
		// A stage needs a program of its own. This one passes its arguments on unread.
		return []string{"sh", "-c", `exec "$0" "$@"`}
	}
	return command[:at]
}

// lineStages makes a task of each line, in stages of at most limit bytes.
func lineStages(template task.Stage, lines []line, limit int) ([]task.Stage, error) {
	var rest func(string) []string
	template.Task.Command, rest = lineCommand(template.Task.Command)
	return splitStages(template, lines, limit, func(i int) task.Partition { return task.Partition{Args: rest(lines[i].text)} })
}

// splitStages puts the partition of each line in stages of at most limit bytes.
func splitStages(template task.Stage, lines []line, limit int, partitionOf func(i int) task.Partition) ([]task.Stage, error) {
	stages, size := []task.Stage{template}, 0
	for i, l := range lines {
		partition := partitionOf(i)
		encoded, err := json.Marshal(partition)
		if err == nil && len(encoded) > task.MaxSpecBytes/4 {
			// The stage is validated later, but that could not name the line.
			err = (&task.Spec{Command: slices.Concat(template.Task.Command, partition.Args)}).Validate()
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", l.name(), err)
		}
		if size += len(encoded) + 1; size > limit {
			template.Name, size = "run"+strconv.Itoa(len(stages)+1), len(encoded)+1
			stages = append(stages, template)
		}
		last := &stages[len(stages)-1]
		last.Partitions = append(last.Partitions, partition)
	}
	if len(stages) > 1 && template.MaxParallel > 0 {
		return nil, fmt.Errorf("so many tasks need %d stages, and --max-parallel would hold for each alone; run them in parts", len(stages))
	}
	return stages, nil
}

func (a *app) planArray(spec task.Spec, f arrayFlags) (array, error) {
	spec.ID, spec.After = "", nil
	stage := task.Stage{Name: "run", Task: spec, MaxParallel: f.maxParallel}
	switch {
	case !slices.Contains([]string{"auto", "all", "none"}, f.output):
		return array{}, misusef("--output: %q is not one of auto, all and none", f.output)
	case len(f.grid) > 0:
		return a.planGrid(stage, f.grid)
	case f.eachLine == "" && (f.count < 0 || f.count > task.MaxJobTasks):
		return array{}, misusef("--count: must be from 0 to %d", task.MaxJobTasks)
	case f.eachLine == "":
		stage.Count = &f.count
		return array{stages: []task.Stage{stage}}, nil
	}
	name, lines, err := a.readLines(f)
	if err != nil {
		return array{}, err
	}
	stages, err := lineStages(stage, lines, stageBytes)
	if err != nil {
		return array{}, fmt.Errorf("%s: %w", name, err)
	}
	if len(lines) == 0 {
		a.screen.note("%s has no line, so there is nothing to run", name)
		stages[0].Count = new(0)
	}
	return array{stages: stages, lines: lines}, nil
}

// submitArray cancels a job that it could not finish submitting.
func (a *app) submitArray(ctx context.Context, c *client.Client, ar array, id string) (task.JobStatus, error) {
	job, err := a.submitJob(ctx, c, task.Job{ID: id, After: ar.after, Open: len(ar.stages) > 1, Stages: ar.stages[:1]})
	if err != nil || !job.Open {
		return job, needsCoordinator(err)
	}
	for _, stage := range ar.stages[1:] {
		if _, err := c.PutStage(ctx, job.ID, stage); err != nil {
			_, cancelErr := c.CancelJob(ctx, job.ID)
			return job, errors.Join(err, cancelErr)
		}
	}
	closed, err := c.CloseJob(ctx, job.ID)
	closed.ID = job.ID
	return closed, err
}

// origin names the line that a task was made from, if any.
func (ar array) origin(stage string, index int) string {
	for _, s := range ar.stages {
		if s.Name == stage {
			break
		}
		index += s.Size()
	}
	if index >= len(ar.lines) {
		return ""
	}
	if ar.lines[index].number == 0 {
		return ar.lines[index].name()
	}
	return fmt.Sprintf("line %d: %s", ar.lines[index].number, shorten(ar.lines[index].text, 60))
}

func (a *app) runArray(ctx context.Context, spec task.Spec, o runOptions) error {
	plan, err := a.planArray(spec, o.array)
	if err != nil {
		return err
	}
	if err := o.gang.apply(plan); err != nil {
		return err
	}
	plan.after = spec.After
	var job task.JobStatus
	return a.own(ctx, owned{
		submit: func(ctx context.Context, c *client.Client) (_ string, err error) {
			job, err = a.submitArray(ctx, c, plan, spec.ID)
			return job.ID, err
		},
		follow: func(ctx context.Context, c *client.Client, id string) (err error) {
			if o.detach {
				return a.print(job, newTable(id))
			}
			tooMany := o.array.output == "auto" && max(o.array.count, len(plan.lines)) > mostEchoed
			if tooMany && !a.json {
				a.screen.note("the output of so many tasks is not printed; 'tierctl logs %s' or --output all prints it", id)
			}
			follow := a.followJob
			if o.gang.wanted {
				follow = a.followGang
			}
			fetchErr, err := a.fetchBeside(ctx, c, job, o.files, func() (err error) {
				job, err = follow(ctx, c, job, o.array.output != "none" && !tooMany && !a.json)
				return err
			})
			if err != nil {
				return err
			}
			run := task.Run{State: job.State}
			if o.gang.wanted && job.State == task.Fail {
				run = a.noteGangFailure(ctx, c, job)
			} else {
				a.noteJobEnd(job, plan.origin)
			}
			if err := cmp.Or(a.print(job), fetchErr); err != nil {
				return err
			}
			return exitCodeOf(run)
		},
		cancel: func(ctx context.Context, c *client.Client, id string) error {
			if _, err := c.CancelJob(ctx, id); err != nil {
				return err
			}
			_, err := c.PollJob(ctx, id, spec.Grace()+5*time.Second)
			return err
		},
	})
}
