package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tasktier/tasktier/task"
)

const (
	day            = 24 * time.Hour
	maxUsageLabels = 8
)

// Sharing is how a coordinator's teams share the fleet, and how their use of it is kept.
type Sharing struct {
	Teams    map[string]Team
	HalfLife time.Duration
	// UsageKeep is a whole number of days.
	UsageKeep   time.Duration
	UsageLabels []string
}

// Team is what is set for one team.
type Team struct {
	Share float64
	// Max is read as a task.Quota is.
	Max task.Resources
	// MaxPending is zero for no limit.
	MaxPending int
	// MaxFiles is in bytes, and zero for the default.
	MaxFiles int64
}

var (
	weight = format[float64]{
		show: func(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) },
		parse: func(s string) (float64, error) {
			if n, err := strconv.ParseFloat(s, 64); err == nil && n >= 0.001 && n <= 1e6 {
				return n, nil
			}
			return 0, fmt.Errorf("%q is not a weight from 0.001 to 1000000, such as 3 or 0.5", s)
		},
	}

	days = format[time.Duration]{
		show: func(d time.Duration) string { return fmt.Sprintf("%dd", d/day) },
		parse: func(s string) (time.Duration, error) {
			d, err := parseDuration(s)
			if err != nil || d < day || d > 3660*day || d%day != 0 {
				return 0, fmt.Errorf("%q is not a whole number of days from 1d to 3660d", s)
			}
			return d, nil
		},
	}
)

func (s *Settings) teamsSection() section {
	sharing, teams := &s.Sharing, &s.Sharing.Teams
	maxPending := format[int]{parse: integer[int](1, 1e9).parse, show: func(n int) string { return strings.TrimPrefix(count.show(n), "0") }}
	return section{title: "A coordinator's teams", only: Coordinator, check: s.checkTeams, keys: []key{
		member("auth.users.U.team", &s.Auth.Users, func(u *User) *string { return &u.Team }, checked(parseTeamName), "(U)",
			"The team that U's new work belongs to."),
		member("teams.T.share", teams, func(t *Team) *float64 { return &t.Share }, weight, "1",
			"T's weight among the teams that wait at one priority."),
		s.quotaKey(),
		member("teams.T.max_pending", teams, func(t *Team) *int { return &t.MaxPending }, maxPending, "(no limit)",
			"With this many of its tasks waiting, T's submissions get 429, and nobody else's do."),
		member("teams.T.max_files", teams, func(t *Team) *int64 { return &t.MaxFiles }, byteSize, "(100GiB)",
			"The most that T keeps in the file store: what it has sent, and its tasks' outputs."),
		one("fairshare.half_life", &sharing.HalfLife, duration, "24h",
			"How fast past use is forgotten. It moves a team's weight by at most a factor of two either way. `0` counts present use alone."),
		one("usage.keep", &sharing.UsageKeep, days, "400d", "How long daily totals of usage stay."),
		one("usage.labels", &sharing.UsageLabels, listOf(anyText), "", "Up to 8 labels that the totals are also kept by."),
	}}
}

// parseTeamName takes what a user may be named, since a user is by default a team.
func parseTeamName(name string) (string, error) {
	return name, checkWord(strings.ReplaceAll(name, "@", "."))
}

func (s *Settings) quotaKey() key {
	teams := &s.Sharing.Teams
	return key{
		name: "teams.T.max.R", fallback: "(no limit)",
		doc: "The most of `cpu`, `memory` or a named resource that T holds at once. `0` forbids a named resource.",
		set: func(names []string, text string) error {
			if *teams == nil {
				*teams = map[string]Team{}
			}
			team := (*teams)[names[0]]
			err := setQuota(&team.Max, names[1], text)
			(*teams)[names[0]] = team
			return err
		},
		values: func() (all []value) {
			for _, name := range slices.Sorted(maps.Keys(*teams)) {
				quota := (*teams)[name].Max
				all = append(all, value{[]string{name, "cpu"}, cores.show(quota.MilliCPU)}, value{[]string{name, "memory"}, byteSize.show(quota.Memory)})
				for _, resource := range slices.Sorted(maps.Keys(quota.Named)) {
					all = append(all, value{[]string{name, resource}, units.show(quota.Named[resource])})
				}
			}
			return all
		},
	}
}

func setQuota(quota *task.Resources, resource, text string) (err error) {
	switch lower := strings.ToLower(resource); {
	case text == "0" && (lower == "cpu" || lower == "memory"):
		err = errors.New("cannot be 0; remove the key for no limit, or to stop the team give its users the role read and hold their work")
	case lower == "cpu":
		quota.MilliCPU, err = cores.parse(text)
	case lower == "memory":
		quota.Memory, err = byteSize.parse(text)
	default:
		if quota.Named == nil {
			quota.Named = map[string]int64{}
		}
		quota.Named[resource], err = units.parse(text)
	}
	return err
}

// checkTeams gives each team one spelling, that of its first user, since names in keys have any case.
func (s *Settings) checkTeams() error {
	spellings := map[string]string{"admin": "admin"}
	for _, name := range slices.Sorted(maps.Keys(s.Auth.Users)) {
		user := s.Auth.Users[name]
		team := cmp.Or(user.Team, name)
		if first := spellings[strings.ToLower(team)]; first == "" {
			spellings[strings.ToLower(team)] = team
		} else if first != team {
			user.Team = first
			s.Auth.Users[name] = user
		}
	}
	var faults []error
	for _, name := range slices.Sorted(maps.Keys(s.Sharing.Teams)) {
		prefix, team, spelt := "teams."+name, s.Sharing.Teams[name], spellings[strings.ToLower(name)]
		if _, err := parseTeamName(name); err != nil {
			faults = append(faults, s.memberFault(prefix, "the team's name %v", err))
		} else if spelt == "" {
			s.warn("%v", s.memberFault(prefix, "no user is in the team %s; set auth.users.U.team=%[1]s", name))
		}
		faults = append(faults, checkResourceNames(s, prefix+".max.", team.Max.Named))
		delete(s.Sharing.Teams, name)
		s.Sharing.Teams[cmp.Or(spelt, name)] = team
	}
	if n := len(s.Sharing.UsageLabels); n > maxUsageLabels {
		faults = append(faults, s.fault("usage.labels", "has %d labels; the limit is %d", n, maxUsageLabels))
	}
	return errors.Join(faults...)
}
