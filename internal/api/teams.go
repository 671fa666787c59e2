package api

import (
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/tasktier/tasktier/internal/core/coordinator/usage"
	"github.com/tasktier/tasktier/internal/host/auth"
	"github.com/tasktier/tasktier/task"
)

var (
	fromParam = dateParam("from", "The first day, in UTC.")
	toParam   = dateParam("to", "The day after the last, in UTC.")
	byParam   = TextParam("by", "What to group by, with commas: any of team, owner, route, day and label:KEY. By default, team.")
)

type teamList struct {
	Teams []task.Team `json:"teams"`
}

type usageList struct {
	Usage []task.Usage `json:"usage"`
}

func dateParam(name, about string) Param {
	return Param{name, about, &huma.Schema{Type: huma.TypeString, Format: "date"}, func(text string) (string, error) {
		if day, err := time.Parse(time.DateOnly, text); err != nil || day.Unix() < 0 {
			return "", errors.New("must be a date such as 2026-01-31")
		}
		return text, nil
	}}
}

// date returns the value of a dateParam, or the zero time.
func (c *Call) date(p Param) time.Time {
	day, _ := time.Parse(time.DateOnly, c.Text(p)) // readQuery has checked it.
	return day
}

// addTeams adds the routes that show how the fleet is shared.
func (s *Server) addTeams(coordinator Loop[Coordinator]) {
	show(s, coordinator, Route{Path: "/v1/teams", ID: "getTeams", Summary: "Show each team's share and quota, and what it runs and waits with"},
		func(core Coordinator) teamList { return teamList{core.Teams()} })
	Handle(s, Route{
		Method: http.MethodGet, Path: "/v1/usage", Role: auth.Read, Params: []Param{fromParam, toParam, byParam},
		ID: "getUsage", Summary: "Add up the resources that attempts held, times the seconds",
	}, func(c *Call, _ *None) (usageList, error) {
		from, to := c.date(fromParam), c.date(toParam)
		if !to.IsZero() && to.Before(from) {
			return usageList{}, invalid("to", "is before from")
		}
		snapshot, err := Read(c, coordinator, func(core Coordinator) (*usage.Snapshot, error) { return core.Usage(from, to), nil })
		if err != nil {
			return usageList{}, err
		}
		lines, err := snapshot.Report(strings.FieldsFunc(c.Text(byParam), func(c rune) bool { return c == ',' }))
		return usageList{lines}, err
	})
}
