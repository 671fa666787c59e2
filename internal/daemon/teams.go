package daemon

import (
	"github.com/tasktier/tasktier/internal/config"
	"github.com/tasktier/tasktier/internal/core/coordinator/teams"
)

func teamSettings(settings *config.Settings) teams.Settings {
	all := teams.Settings{Limits: map[string]teams.Limits{}, Members: map[string]string{}, HalfLife: settings.Sharing.HalfLife}
	for name, team := range settings.Sharing.Teams {
		all.Limits[name] = teams.Limits{Share: team.Share, Max: team.Max, MaxPending: team.MaxPending}
	}
	for name, user := range settings.Auth.Users {
		if user.Team != "" {
			all.Members[name] = user.Team
		}
	}
	return all
}
