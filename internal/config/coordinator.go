package config

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tasktier/tasktier/routes"
	"github.com/tasktier/tasktier/task"
)

// Target is a tier that a coordinator sends tasks to.
type Target struct {
	URLs []string
	// Tokens is empty if the coordinator is to send its own.
	Tokens    []string
	LostAfter time.Duration
}

func (s *Settings) tiersSection() section {
	return section{title: "A coordinator's tiers", only: Coordinator, check: s.checkTiers, keys: []key{
		member("tiers.T.urls", &s.Tiers, func(t *Target) *[]string { return &t.URLs }, listOf(daemonURL), "(required)",
			"The replicas of a tier master, at any level of a tree."),
		member("tiers.T.token", &s.Tiers, func(t *Target) *[]string { return &t.Tokens }, tokens, "(`auth.token`)",
			"The token to send to T, which enforces that user's `max_priority`."),
		member("tiers.T.lost_after", &s.Tiers, func(t *Target) *time.Duration { return &t.LostAfter }, period, "1m",
			"How long T may be silent before its tasks are reported unreachable."),
	}}
}

func (s *Settings) checkTiers() error {
	if len(s.Tiers) == 0 {
		s.warn("no tier is set, so no task can run; add tiers.NAME.urls")
	}
	var faults []error
	for _, name := range slices.Sorted(maps.Keys(s.Tiers)) {
		prefix := "tiers." + name
		if err := checkWord(name); err != nil {
			faults = append(faults, s.memberFault(prefix, "the tier's name %v", err))
		} else if len(s.Tiers[name].URLs) == 0 {
			faults = append(faults, s.memberFault(prefix, "the tier has no URL; set %s.urls", prefix))
		}
		s.warnOfPlainURLs(prefix+".urls", s.Tiers[name].URLs)
	}
	return errors.Join(faults...)
}

var steps = format[[]routes.Step]{
	show: listOf(oneOf[routes.Step]()).show,
	parse: func(s string) ([]routes.Step, error) {
		return routes.ParseSteps(strings.FieldsFunc(s, func(c rune) bool { return c == ',' || c == ' ' }))
	},
}

func (s *Settings) routesSection() section {
	table, plain := (*map[string]routes.Route)(&s.Routes), routes.New("")
	asDuration := func(d *task.Duration) *time.Duration { return (*time.Duration)(d) }
	maxWait := format[time.Duration]{parse: period.parse, show: func(d time.Duration) string {
		if d == 0 {
			return ""
		}
		return period.show(d)
	}}
	return section{title: "A coordinator's routes", only: Coordinator, check: s.checkRoutes, keys: []key{
		member("routes.R.tiers", table, func(r *routes.Route) *[]string { return &r.Tiers }, listOf(word), "(every tier, by name)",
			"The tiers to try, in order. The route `default` always exists."),
		member("routes.R.priority", table, func(r *routes.Route) *int { return &r.Priority }, priority, priority.show(plain.Priority),
			"The default priority of its tasks. Higher goes first."),
		member("routes.R.preemptible", table, func(r *routes.Route) *bool { return &r.Preemptible }, boolean, boolean.show(plain.Preemptible),
			"Whether, by default, its tasks may be evicted for a higher priority."),
		member("routes.R.when_full", table, func(r *routes.Route) *[]routes.Step { return &r.WhenFull }, steps, steps.show(plain.WhenFull),
			"What to do once every tier has refused: any of `preempt` and `grow`, in order, then `wait` or `fail`."),
		member("routes.R.max_wait", table, func(r *routes.Route) *time.Duration { return asDuration(&r.MaxWait) }, maxWait, "(no limit)",
			"A task that has waited this long for room fails with `insufficient_resources`."),
		member("routes.R.max_pending", table, func(r *routes.Route) *int { return &r.MaxPending }, integer[int](1, 1e9), count.show(plain.MaxPending),
			"With this many tasks waiting, submissions get 429."),
		member("routes.R.reserve_after", table, func(r *routes.Route) *time.Duration { return asDuration(&r.ReserveAfter) }, duration, plain.ReserveAfter.String(),
			"A task passed over for this long has a node emptied for it."),
		s.matchKey(),
	}}
}

func (s *Settings) matchKey() key {
	list := listOf(anyText)
	return key{
		name: "routes.R.match.LABEL",
		doc:  "Tasks that name no route, and have one of these values for LABEL, take this route.",
		set: func(names []string, text string) (err error) {
			if s.Routes == nil {
				s.Routes = routes.Table{}
			}
			route := s.Routes[names[0]]
			if route.Match == nil {
				route.Match = map[string][]string{}
			}
			route.Match[names[1]], err = list.parse(text)
			s.Routes[names[0]] = route
			return err
		},
		values: func() (all []value) {
			for _, name := range s.Routes.Names() {
				match := s.Routes[name].Match
				for _, label := range slices.Sorted(maps.Keys(match)) {
					all = append(all, value{names: []string{name, label}, text: list.show(match[label])})
				}
			}
			return all
		},
	}
}

func (s *Settings) checkRoutes() error {
	tiers := slices.Sorted(maps.Keys(s.Tiers))
	var all []routes.Route
	var faults []error
	for _, name := range s.Routes.Names() {
		route, prefix := s.Routes[name], "routes."+name
		if err := checkWord(name); err != nil {
			faults = append(faults, s.memberFault(prefix, "the route's name %v", err))
		}
		for i, wanted := range route.Tiers {
			if at := slices.IndexFunc(tiers, func(t string) bool { return strings.EqualFold(t, wanted) }); at >= 0 {
				route.Tiers[i] = tiers[at]
			} else {
				faults = append(faults, s.fault(prefix+".tiers", "there is no tier %q; set tiers.%[1]s.urls, or use one of [%s]", wanted, strings.Join(tiers, ", ")))
			}
		}
		if len(route.Tiers) == 0 {
			route.Tiers = tiers
		}
		if route.Name = name; strings.EqualFold(name, routes.Default) {
			route.Name = routes.Default
		}
		all = append(all, route)
	}
	s.Routes = routes.NewTable(all, tiers)
	return errors.Join(faults...)
}
