package ledger

import (
	"time"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

//go:generate go run github.com/tinylib/msgp@v1.6.5 -io=false -tests=false -unexported

//msgp:newtime
//msgp:timezone utc
//msgp:replace tier.Offer with:wire.Offer
//msgp:replace tier.Report with:wire.Report
//msgp:replace tier.Cancel with:wire.Cancel
//msgp:replace tier.Work with:wire.Work
//msgp:replace task.Notify with:wire.Notify
//msgp:replace Direct with:packedDirect

// packedAttempt is an Attempt's stored fields, but for Local.
type packedAttempt struct {
	Serial       uint64       `msg:"s,omitempty"`
	Offer        tier.Offer   `msg:"o"`
	PartitionKey string       `msg:"pk,omitempty"`
	Owner        string       `msg:"ow,omitempty"`
	Direct       *Direct      `msg:"d,omitempty"`
	SubmittedAt  time.Time    `msg:"sa,omitempty"`
	Version      uint64       `msg:"v,omitempty"`
	Report       tier.Report  `msg:"r"`
	Cancel       *tier.Cancel `msg:"c,omitempty"`
	Ended        uint64       `msg:"e,omitempty"`
	Grouped      bool         `msg:"g,omitempty"`
}

type packedDirect struct {
	Named  bool         `msg:"n,omitempty"`
	Notify *task.Notify `msg:"no,omitempty"`
}

// sharedWork is a work that is held, and stored, once for all its attempts.
type sharedWork struct {
	Work tier.Work `json:"work" msg:"w"`
	// Origin is the sender's id and its key for the work.
	Origin string `json:"origin" msg:"o"`

	users int `msg:"-"`
}
