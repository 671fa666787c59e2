package task

import (
	"fmt"
	"slices"
	"time"
)

// MaxGangRanks is the most tasks that a gang may have.
const MaxGangRanks = 10_000

// The reasons of a gang's ranks.
const (
	// ReasonGathering is that of a rank which waits for the others to have room, or to be ready.
	ReasonGathering Reason = "gathering"
	// ReasonGangFailed ends a rank because another of its gang has failed.
	ReasonGangFailed Reason = "gang_failed"
)

// Gang makes a stage's tasks the ranks of one program. They start together or not at all, and if
// one fails the others are ended, and all start again.
type Gang struct {
	// Within keeps all ranks in one "node", or below one tier of the level that it names.
	Within string `json:"within,omitempty"`
	// MPI gives each rank a PMI-1 server, so that an MPI program needs no mpirun.
	MPI bool `json:"mpi,omitempty"`
}

// GangStatus is what a StageStatus adds for a gang.
type GangStatus struct {
	Gang
	Ranks int `json:"ranks"`
	// Generations has the latest, oldest first.
	Generations []Generation `json:"generations,omitempty"`
}

// Generation is one start of a whole gang.
type Generation struct {
	// Number counts from 1, and is TASK_ATTEMPT for every rank.
	Number int   `json:"number"`
	State  State `json:"state"`
	// FailedRank is the rank that failed first. Reason, Message and ExitCode are its own.
	FailedRank *int      `json:"failed_rank,omitempty"`
	Reason     Reason    `json:"reason,omitempty"`
	Message    string    `json:"message,omitempty"`
	ExitCode   *int      `json:"exit_code,omitempty"`
	StartedAt  time.Time `json:"started_at,omitzero"`
	FinishedAt time.Time `json:"finished_at,omitzero"`
	// Nodes is in the order of the ranks. Lists of jobs leave it out.
	Nodes []GangNode `json:"nodes,omitempty"`
}

// GangNode is the ranks that one node has: so many, from FirstRank on.
type GangNode struct {
	Path      string `json:"path"`
	FirstRank int    `json:"first_rank"`
	Ranks     int    `json:"ranks"`
}

// checkGang refuses what treats a stage's tasks one by one, since a gang's have one fate.
func (s *Stage) checkGang() error {
	if s.Gang == nil {
		return nil
	}
	size, place := s.Size(), s.Task.Placement
	alone := slices.IndexFunc(s.Partitions, func(p Partition) bool { return p.Node != "" || p.Key != "" })
	switch {
	case s.Count == nil && s.Partitions == nil:
		return invalid("gang", "needs a count or partitions, to say how many ranks it has")
	case size < 1 || size > MaxGangRanks:
		return invalid("gang", "has %d ranks; it must have from 1 to %d", size, MaxGangRanks)
	case s.MaxParallel > 0 && s.MaxParallel < size:
		return invalid("max_parallel", "is %d, and all %d ranks of a gang run at once", s.MaxParallel, size)
	case s.Eager:
		return invalid("eager", "cannot be given with gang")
	case len(s.AfterEach) > 0:
		return invalid("after_each", "cannot be given with gang, whose ranks start together; use after")
	case s.Speculate:
		return invalid("speculate", "cannot be given with gang: a rank cannot run twice")
	case len(s.Task.Locks) > 0:
		return invalid("task.locks", "cannot be given with gang; for one live copy of it, use fenced")
	case alone >= 0:
		return invalid(fmt.Sprintf("partitions[%d]", alone), "cannot have a node or a key in a gang, whose ranks are placed together")
	case place != nil && place.Key != "":
		return invalid("task.placement.key", "cannot be given with gang, whose ranks are placed together")
	case s.Gang.Within == ApartNode && place != nil && place.Group != "" && size > max(place.MaxPer, 1):
		return invalid("gang.within", "puts %d ranks on one node, and task.placement keeps them apart", size)
	case s.Gang.Within != "":
		return CheckName("gang.within", s.Gang.Within)
	}
	return nil
}
