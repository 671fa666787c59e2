package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/tasktier/tasktier/task"
)

const maxTeams = 100

func (m *Metrics) addTeams(r *reading, teams []task.Team) {
	share := describe("team_share", "The setting teams.T.share.", "team")
	entitled := describe("team_entitled_ratio", "A team's part of the fleet by weight, among the teams that run or wait.", "team")
	used := describe("team_used_ratio", "A team's part of the fleet, in the resource of which it holds the most.", "team")
	waiting := describe("team_waiting_tasks", "A team's tasks that wait, for any reason.", "team")
	held := describe("team_held", "The cores, bytes or units that a team holds.", "team", "resource")
	quota := describe("team_quota", "The setting teams.T.max.R.", "team", "resource")
	for _, t := range teams {
		team := m.teams.label(t.Name)
		r.add(share, t.Share, team)
		r.add(entitled, t.Entitled, team)
		r.add(used, t.Used, team)
		r.add(waiting, float64(t.Waiting), team)
		m.addResources(r, held, team, t.Running, true)
		m.addResources(r, quota, team, task.Resources(t.Max), false)
	}
}

// addResources leaves out a CPU or memory of zero, unless zeroes count.
func (m *Metrics) addResources(r *reading, desc *prometheus.Desc, team string, amounts task.Resources, zeroesCount bool) {
	if zeroesCount || amounts.MilliCPU > 0 {
		r.add(desc, float64(amounts.MilliCPU)/1000, team, "cpu")
	}
	if zeroesCount || amounts.Memory > 0 {
		r.add(desc, float64(amounts.Memory), team, "memory")
	}
	for name, n := range amounts.Named {
		r.add(desc, float64(n), team, m.resources.label(name))
	}
}
