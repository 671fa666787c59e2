package config

import (
	"strings"
	"testing"
	"time"

	"github.com/tasktier/tasktier/task"
)

const twoUsers = "data.dir=d\nauth.users.ann.token=a\nauth.users.ann.team=ML\nauth.users.bob.token=b\nauth.users.bob.team=ml\n"

func TestTeamsAreReadInAnyCaseAndPrintedBack(t *testing.T) {
	s := load(t, Coordinator, inFile(t, twoUsers+`teams.Ml.share=3
teams.ml.max.CPU=0.5
teams.ml.max.memory=2GiB
teams.ml.max.nvidia.com/gpu=0
teams.admin.max_pending=10
teams.typo.share=2
fairshare.half_life=7d
usage.labels=project, Cost Centre
`))
	want := Sharing{HalfLife: 7 * day, UsageKeep: 400 * day, UsageLabels: []string{"project", "Cost Centre"}, Teams: map[string]Team{
		"ML":    {Share: 3, Max: task.Resources{MilliCPU: 500, Memory: 2 << 30, Named: map[string]int64{"nvidia.com/gpu": 0}}},
		"admin": {Share: 1, MaxPending: 10}, "typo": {Share: 2},
	}}
	for name, team := range s.Sharing.Teams {
		same(t, name+"'s share", team.Share, want.Teams[name].Share)
		same(t, name+"'s quota", team.Max, want.Teams[name].Max)
		same(t, name+"'s max_pending", team.MaxPending, want.Teams[name].MaxPending)
	}
	same(t, "the number of teams", len(s.Sharing.Teams), 3)
	same(t, "the times", []time.Duration{s.Sharing.HalfLife, s.Sharing.UsageKeep}, []time.Duration{want.HalfLife, want.UsageKeep})
	same(t, "the labels", s.Sharing.UsageLabels, want.UsageLabels)
	same(t, "bob's team", s.Auth.Users["bob"].Team, "ML")
	if warnings := strings.Join(s.Warnings, "\n"); strings.Count(warnings, "no user is in") != 1 || !strings.Contains(warnings, "the team typo") {
		t.Errorf("the warnings are: %s", warnings)
	}
	again := load(t, Coordinator, inFile(t, s.Effective()+"auth.users.ann.token=a\nauth.users.bob.token=b\n"))
	same(t, "what is printed, read back", again.Sharing, s.Sharing)
}

func TestBadTeamSettingsAreRefusedByName(t *testing.T) {
	for line, want := range map[string]string{
		"teams.ml.max.cpu=0":             "teams.ml.max.cpu: cannot be 0",
		"teams.ml.max.memory=0":          "teams.ml.max.memory: cannot be 0",
		"teams.ml.max.gpu=0.5":           "teams.ml.max.gpu: \"0.5\" is not a whole number",
		"teams.ml.share=0":               "is not a weight",
		"teams.ml.share=NaN":             "is not a weight",
		"teams.ml.share=75%":             "is not a weight",
		"teams.ml.max_pending=0":         "teams.ml.max_pending",
		"teams.m+l.share=1":              "the team's name",
		"auth.users.cy.team=a b":         "auth.users.cy.team",
		"usage.keep=36h":                 "whole number of days",
		"usage.labels=a,b,c,d,e,f,g,h,i": "the limit is 8",
	} {
		if _, err := Load(Coordinator, inFile(t, twoUsers+line)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", line, err, want)
		}
	}
}
