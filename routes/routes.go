// Package routes owns a coordinator's routes: which tiers a task may use, in what order, and what
// to do when they are full. It does no I/O.
package routes

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tasktier/tasktier/task"
)

// Default is the route of a task that names none and matches none.
const Default = "default"

// Step is something to do once every tier of a route has refused.
type Step string

// The steps. Wait and Fail end a list.
const (
	Preempt Step = "preempt"
	Grow    Step = "grow"
	Wait    Step = "wait"
	Fail    Step = "fail"
)

// Route is one way to run tasks.
type Route struct {
	Name string `json:"name"`
	// Tiers are tried in order.
	Tiers []string `json:"tiers"`
	// Priority and Preemptible are defaults for the route's tasks.
	Priority    int    `json:"priority"`
	Preemptible bool   `json:"preemptible"`
	WhenFull    []Step `json:"when_full"`
	// MaxWait fails a task that has waited this long for room. Zero is no limit.
	MaxWait task.Duration `json:"max_wait,omitempty"`
	// MaxPending is how many tasks may wait before submissions are refused.
	MaxPending int `json:"max_pending"`
	// ReserveAfter is how long a task is passed over before a node is emptied for it.
	ReserveAfter task.Duration `json:"reserve_after"`
	// Match gives this route to tasks that name none and have one of these label values.
	Match map[string][]string `json:"match,omitempty"`
}

// New returns a route with every default.
func New(name string, tiers ...string) Route {
	return Route{
		Name: name, Tiers: tiers, Preemptible: true, WhenFull: []Step{Wait},
		MaxPending: 1_000_000, ReserveAfter: task.Duration(30 * time.Second),
	}
}

// ParseSteps checks a when_full list, and ends it with Wait if it has no end.
func ParseSteps(words []string) ([]Step, error) {
	var steps []Step
	for i, word := range words {
		step := Step(strings.ToLower(word))
		switch {
		case !slices.Contains([]Step{Preempt, Grow, Wait, Fail}, step):
			return nil, fmt.Errorf("%q is not a step; use preempt, grow, wait or fail", word)
		case slices.Contains(steps, step):
			return nil, fmt.Errorf("%q is given twice", word)
		case (step == Wait || step == Fail) && i < len(words)-1:
			return nil, fmt.Errorf("%q must come last", word)
		}
		steps = append(steps, step)
	}
	if !slices.Contains(steps, Wait) && !slices.Contains(steps, Fail) {
		steps = append(steps, Wait)
	}
	return steps, nil
}

// Table is a coordinator's routes, by name.
type Table map[string]Route

// NewTable indexes routes. If none is named Default, that is every one of tiers, by name.
func NewTable(routes []Route, tiers []string) Table {
	table := Table{Default: New(Default, slices.Sorted(slices.Values(tiers))...)}
	for _, route := range routes {
		table[route.Name] = route
	}
	return table
}

// Names returns the routes' names in order.
func (t Table) Names() []string { return slices.Sorted(maps.Keys(t)) }

// Choose returns the route that the spec names; or else, of those that its labels match, the one
// with the highest priority and then the first name; or else Default.
func (t Table) Choose(spec *task.Spec) (Route, error) {
	if spec.Route != "" {
		route, known := t[spec.Route]
		if !known {
			return Route{}, &task.FieldError{
				Field:   "route",
				Message: fmt.Sprintf("there is no route %q; the routes are %s", spec.Route, strings.Join(t.Names(), ", ")),
			}
		}
		return route, nil
	}
	best, matched := t[Default], false
	for _, route := range t {
		better := !matched || route.Priority > best.Priority || (route.Priority == best.Priority && route.Name < best.Name)
		if better && route.matches(spec.Labels) {
			best, matched = route, true
		}
	}
	return best, nil
}

func (r Route) matches(labels map[string]string) bool {
	for label, values := range r.Match {
		if value, has := labels[label]; has && slices.Contains(values, value) {
			return true
		}
	}
	return false
}
