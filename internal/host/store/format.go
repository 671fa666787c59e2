package store

import (
	"github.com/hashicorp/raft"

	"github.com/tasktier/tasktier/internal/core/journal"
)

// formatOf returns the newest format of records that a replica is known to read.
func (r *Raft) formatOf(id raft.ServerID) int {
	if id == r.id {
		return journal.NewestFormat
	}
	if format, greeted := r.formats.Load(id); greeted {
		return format.(int)
	}
	return journal.FirstFormat
}

// commonFormat returns the newest format that every member reads, whether it votes or not.
func (r *Raft) commonFormat() int {
	common := journal.NewestFormat
	for _, m := range r.members() {
		common = min(common, r.formatOf(m.ID))
	}
	return common
}

// agreeOnFormat returns a tenure's Format, which stops asking once there is no newer to be had.
func (r *Raft) agreeOnFormat() func() int {
	agreed := journal.FirstFormat
	return func() int {
		if agreed < journal.NewestFormat {
			agreed = max(agreed, r.commonFormat())
		}
		return agreed
	}
}
