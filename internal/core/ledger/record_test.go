package ledger

import (
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/roundtrip"
)

func TestRecordsKeepEveryField(t *testing.T) {
	roundtrip.Check[sharedWork](t, nil)
	roundtrip.Check(t, func(r *record[packedDirect]) {
		if r.PartitionKey != "" {
			r.Offer.Partition = nil
		}
	})
}
