package task

import (
	"encoding/json"
	"time"
)

// Team is a group of users that has one share of the fleet and one quota.
type Team struct {
	Name string `json:"name"`
	// Share is its weight among the teams that wait at one priority.
	Share float64 `json:"share"`
	Max   Quota   `json:"max"`
	// Running is what its attempts hold, and Waiting how many of its tasks have none.
	Running Resources `json:"running"`
	Waiting int       `json:"waiting"`
	// Used is its part of the fleet, from 0 to 1, in the resource of which it holds the most.
	Used float64 `json:"used"`
	// Entitled is its part by weight, from 0 to 1, among the teams that run or wait.
	Entitled float64 `json:"entitled"`
}

// Quota is the most that a team may hold at once. A CPU or memory of zero is no limit, and neither
// is a named resource that is absent. One that is present with zero is forbidden.
type Quota Resources

// MarshalJSON gives only what is limited.
func (q Quota) MarshalJSON() ([]byte, error) {
	limits := make(map[string]float64, len(q.Named)+2)
	for name, n := range q.Named {
		limits[name] = float64(n)
	}
	if q.MilliCPU > 0 {
		limits["cpu"] = float64(q.MilliCPU) / 1000
	}
	if q.Memory > 0 {
		limits["memory"] = float64(q.Memory)
	}
	return json.Marshal(limits)
}

// UnmarshalJSON is as for Resources.
func (q *Quota) UnmarshalJSON(data []byte) error { return (*Resources)(q).UnmarshalJSON(data) }

// Usage is what some attempts held. Of the fields that say whose they were, only those that the
// query groups by are set.
type Usage struct {
	Team  string `json:"team,omitempty"`
	Owner string `json:"owner,omitempty"`
	Route string `json:"route,omitempty"`
	// Day is a date in UTC, such as 2026-01-31.
	Day    string            `json:"day,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
	// Attempts counts each on the day that it started.
	Attempts int64 `json:"attempts"`
	// Estimated counts those of them whose node never said when they ended. They are charged until it fell silent.
	Estimated int64 `json:"estimated,omitempty"`
	// Seconds has, by resource, the cores, bytes or units that were held, times the seconds.
	Seconds map[string]float64 `json:"seconds"`
}

// UsageQuery selects and groups daily totals.
type UsageQuery struct {
	// From is the first day, and To the day after the last, in UTC. Zero is no bound.
	From, To time.Time
	// By lists any of team, owner, route, day and label:KEY. With none, it is by team.
	By []string
}

// JobUsage is what a job's attempts have held so far, and how much of it those that have ended used.
type JobUsage struct {
	Attempts int64 `json:"attempts"`
	// Seconds is as in Usage.
	Seconds map[string]float64 `json:"seconds"`
	// CPUUsed is their CPU time over the core-seconds that they held. It is nil until one has been measured.
	CPUUsed *float64 `json:"cpu_used,omitempty"`
	// MemoryUsed is the highest ratio of an attempt's peak memory to what it asked for. It is nil
	// until one that asked for memory has been measured.
	MemoryUsed *float64 `json:"memory_used,omitempty"`
}
