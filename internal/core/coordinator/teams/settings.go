// Package teams owns how teams share a fleet: who is in which, their shares and their quotas.
package teams

import (
	"cmp"
	"time"

	"github.com/tasktier/tasktier/task"
)

// Settings describes the teams. With none, each user is a team of share 1.
type Settings struct {
	// Limits is by team.
	Limits map[string]Limits
	// Members has the team of each user that is not a team of its own.
	Members map[string]string
	// HalfLife is how fast past use is forgotten. Zero counts present use alone.
	HalfLife time.Duration
}

// Limits is what is set for one team.
type Limits struct {
	// Share is the team's weight. Zero means 1.
	Share float64
	// Max is its quota, which is read as a task.Quota is.
	Max task.Resources
	// MaxPending is how many of its tasks may wait. Zero is no limit.
	MaxPending int
}

// TeamOf returns a user's team.
func (s *Settings) TeamOf(user string) string { return cmp.Or(s.Members[user], user) }
