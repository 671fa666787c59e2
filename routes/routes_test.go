package routes_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tasktier/tasktier/routes"
	"github.com/tasktier/tasktier/task"
)

func TestParseSteps(t *testing.T) {
	for words, want := range map[string]string{
		"":                  "[wait] <nil>",
		"Grow preempt":      "[grow preempt wait] <nil>",
		"preempt fail":      "[preempt fail] <nil>",
		"wait grow":         `[] "wait" must come last`,
		"grow grow":         `[] "grow" is given twice`,
		"preempt then fail": `[] "then" is not a step; use preempt, grow, wait or fail`,
	} {
		if got := fmt.Sprintln(routes.ParseSteps(strings.Fields(words))); got != want+"\n" {
			t.Errorf("%q gives %s", words, got)
		}
	}
}

func TestChoose(t *testing.T) {
	low, high, twin := routes.New("low", "a"), routes.New("high", "a"), routes.New("twin", "a")
	low.Priority, low.Match = -5, map[string][]string{"team": {"x", "y"}}
	high.Priority, high.Match = 5, map[string][]string{"kind": {"live"}}
	twin.Priority, twin.Match = 5, high.Match
	table := routes.NewTable([]routes.Route{twin, low, high}, []string{"b", "a"})
	for want, spec := range map[string]task.Spec{
		"default [a b]": {Labels: map[string]string{"team": "z"}},
		"low [a]":       {Labels: map[string]string{"team": "y"}},
		"high [a]":      {Labels: map[string]string{"team": "x", "kind": "live"}},
		"twin [a]":      {Route: "twin", Labels: map[string]string{"team": "x"}},
	} {
		if route, err := table.Choose(&spec); err != nil || fmt.Sprint(route.Name, " ", route.Tiers) != want {
			t.Errorf("%+v takes %+v, %v; want %s", spec, route, err, want)
		}
	}
	if _, err := table.Choose(&task.Spec{Route: "hihg"}); err == nil || !strings.Contains(err.Error(), "default, high, low, twin") {
		t.Errorf("an unknown route gives %v", err)
	}
}
