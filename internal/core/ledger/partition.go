package ledger

import (
	"encoding/json"

	"github.com/tasktier/tasktier/internal/core/budget"
	"github.com/tasktier/tasktier/internal/core/journal"
)

// A partition of over largePartition bytes is stored once, and not with each change of its attempt. One
// message, or one node's silence, may change thousands of attempts in a turn.
const (
	partitionPrefix = "partition/"
	largePartition  = 1 << 10
)

func (l *Ledger[L]) storePartition(a *Attempt[L]) {
	if p := a.Offer.Partition; p != nil && l.j.MayWrite(journal.CapableFormat) && budget.Size(p) > largePartition {
		a.PartitionKey = l.partitions.Hold(p)
	}
}

// record returns what is stored of the attempt.
func (a *Attempt[L]) record() any {
	if a.PartitionKey == "" {
		return a
	}
	return &lessPartition[L]{a}
}

type lessPartition[L any] struct{ attempt *Attempt[L] }

// MarshalJSON writes the attempt as it is by then.
func (r *lessPartition[L]) MarshalJSON() ([]byte, error) {
	stored := *r.attempt
	stored.Offer.Partition = nil
	return json.Marshal(&stored)
}
