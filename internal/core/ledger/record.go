package ledger

import (
	"github.com/tinylib/msgp/msgp"

	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/internal/core/wire"
)

// A partition of over largePartition bytes is stored once, and not with each change of its attempt. One
// message, or one node's silence, may change thousands of attempts in a turn.
const (
	partitionPrefix = "partition/"
	largePartition  = 1 << 10
)

func (l *Ledger[L]) storePartition(a *Attempt[L]) {
	if p := a.Offer.Partition; p != nil && l.j.MayWrite(journal.CapableFormat) && (*wire.Partition)(p).Msgsize() > largePartition {
		a.PartitionKey = l.partitions.Hold(p)
	}
}

// record is an attempt as it is stored. In MessagePack it is a packedAttempt and then its Local, to which
// msgp must have given methods.
type record[L any] Attempt[L]

func (a *Attempt[L]) record() *record[L] { return (*record[L])(a) }

func (r *record[L]) packed() packedAttempt {
	p := packedAttempt{r.Serial, r.Offer, r.PartitionKey, r.Owner, r.Direct, r.SubmittedAt, r.Version, r.Report, r.Cancel, r.Ended, r.Grouped}
	if r.PartitionKey != "" {
		p.Offer.Partition = nil
	}
	return p
}

func (r *record[L]) MarshalMsg(b []byte) ([]byte, error) {
	p := r.packed()
	b, err := p.MarshalMsg(b)
	if err != nil {
		return nil, err
	}
	return any(&r.Local).(msgp.Marshaler).MarshalMsg(b)
}

func (r *record[L]) UnmarshalMsg(b []byte) ([]byte, error) {
	var p packedAttempt
	b, err := p.UnmarshalMsg(b)
	if err != nil {
		return nil, err
	}
	*r = record[L]{
		Serial: p.Serial, Offer: p.Offer, PartitionKey: p.PartitionKey, Owner: p.Owner, Direct: p.Direct, SubmittedAt: p.SubmittedAt,
		Version: p.Version, Report: p.Report, Cancel: p.Cancel, Ended: p.Ended, Grouped: p.Grouped,
	}
	return any(&r.Local).(msgp.Unmarshaler).UnmarshalMsg(b)
}

func (r *record[L]) Msgsize() int {
	p := r.packed()
	return p.Msgsize() + any(&r.Local).(msgp.Sizer).Msgsize()
}
