// Package group owns the limit on how many members of a placement group share one place, which is
// the same at a node, at a level of the tree and in a coordinator's tier.
package group

import (
	"strconv"

	"github.com/tasktier/tasktier/task"
)

// Member returns a task's place in its group. An attempt and its replacement are one member, as are an
// instance of a service and its successor, or else a silent node would keep a task out of its zone.
func Member(id, service string, index int) string {
	if service != "" {
		return service + "/" + strconv.Itoa(index)
	}
	return id
}

// Members counts the live attempts of each member of one group in one place.
type Members map[string]int

// Excludes reports whether the place has its fill, and this member is not among it.
func (m Members) Excludes(member string, p *task.Placement) bool {
	return m[member] == 0 && len(m) >= max(p.MaxPer, 1)
}

// Census has the Members of each group in each place, which K names.
type Census[K comparable] map[K]Members

// Count adds n attempts of a member, and drops what falls to nothing.
func (c Census[K]) Count(at K, member string, n int) {
	if c[at] == nil {
		c[at] = Members{}
	}
	if c[at][member] += n; c[at][member] <= 0 {
		delete(c[at], member)
	}
	if len(c[at]) == 0 {
		delete(c, at)
	}
}
