package cli

import (
	"maps"
	"slices"
	"strings"

	"github.com/tasktier/tasktier/task"
)

// maxGrid bounds a sweep, each of whose tasks is spelt out in the request.
const maxGrid = 1_000_000

// axis is one --grid.
type axis struct {
	name   string
	values []string
}

// parseGrid also returns how many combinations there are.
func parseGrid(flags []string) (axes []axis, size int, err error) {
	size = 1
	for _, flag := range flags {
		name, list, _ := strings.Cut(flag, "=")
		values := strings.Split(list, ",")
		for i := range values {
			values[i] = strings.TrimSpace(values[i])
		}
		switch {
		case task.CheckName("", name) != nil || slices.Contains(values, ""):
			return nil, 0, misusef("--grid %s: write it as NAME=VALUE,VALUE, with no value empty", flag)
		case slices.ContainsFunc(axes, func(other axis) bool { return other.name == name }):
			return nil, 0, misusef("--grid: %s is given twice; list all its values in one, as %[1]s=1,2", name)
		}
		if size *= len(values); size > maxGrid {
			return nil, 0, misusef("--grid: there are more than %d combinations, which is the limit", maxGrid)
		}
		axes = append(axes, axis{name, values})
	}
	return axes, size, nil
}

// combination returns the values of one task, by name. The last axis varies fastest.
func combination(axes []axis, index int) map[string]string {
	values := make(map[string]string, len(axes))
	for _, a := range slices.Backward(axes) {
		values[a.name], index = a.values[index%len(a.values)], index/len(a.values)
	}
	return values
}

// planGrid makes a task of each combination. Its values replace {NAME} in the command and the
// environment, and are its labels.
func (a *app) planGrid(template task.Stage, flags []string) (array, error) {
	axes, size, err := parseGrid(flags)
	if err != nil {
		return array{}, err
	}
	command, env := template.Task.Command, template.Task.Env
	varies := func(text string) bool {
		return slices.ContainsFunc(axes, func(a axis) bool { return strings.Contains(text, "{"+a.name+"}") })
	}
	for _, x := range axes {
		uses := func(text string) bool { return strings.Contains(text, "{"+x.name+"}") }
		if !slices.ContainsFunc(command, uses) && !slices.ContainsFunc(slices.Collect(maps.Values(env)), uses) {
			a.screen.note("--grid %s: neither the command nor an --env has {%[1]s}, so its values only label the tasks", x.name)
		}
	}
	var rest []string
	if at := slices.IndexFunc(command, varies); at >= 0 {
		template.Task.Command, rest = sharedStart(command, at), command[at:]
	}
	plan := array{lines: make([]line, size)}
	for i := range plan.lines {
		plan.lines[i].text = namesAndValues(combination(axes, i))
	}
	plan.stages, err = splitStages(template, plan.lines, stageBytes, func(index int) task.Partition {
		p := task.Partition{Labels: combination(axes, index), Env: map[string]string{}}
		var pairs []string
		for _, a := range axes {
			pairs = append(pairs, "{"+a.name+"}", p.Labels[a.name])
		}
		fill := strings.NewReplacer(pairs...)
		for _, arg := range rest {
			p.Args = append(p.Args, fill.Replace(arg))
		}
		for name, value := range env {
			if varies(value) {
				p.Env[name] = fill.Replace(value)
			}
		}
		return p
	})
	return plan, err
}
