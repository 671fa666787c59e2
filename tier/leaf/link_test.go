package leaf_test

import (
	"testing"
	"time"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/leaf"
)

// An owner takes a tier for unreachable until it has a report on the new connection, and an idle
// tier has no other cause to send a coordinator one.
func TestANewConnectionGetsAReportEvenIfItAcknowledgesTheOldOne(t *testing.T) {
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	settings := leaf.Settings{Settings: tier.Settings{Name: "n1", Kind: tier.Node}}
	core, err := leaf.New(tier.Boot{Now: now, Seed: "seed"}, settings, leaf.Condition{Capacity: task.Resources{MilliCPU: 1000}})
	if err != nil {
		t.Fatal(err)
	}
	owner := tier.Peer{ID: "c1", Name: "one", Kind: tier.Coordinator, Above: true}
	connect := func() {
		if err := core.Connected(owner); err != nil {
			t.Fatal(err)
		}
	}
	report := func() *tier.Message {
		for _, effect := range core.Step().Effects {
			if send, ok := effect.(tier.Send); ok && send.Message.Reports != nil && send.Message.Reports.Profile != nil {
				return send.Message
			}
		}
		t.Fatal("the connection got no report with a profile")
		return nil
	}
	connect()
	first := report()

	core.Disconnected(owner.ID)
	connect()
	// The owner is as it was: one message shows its term, and the next acknowledges.
	core.Receive(owner.ID, &tier.Message{Stamp: tier.Stamp{Number: tier.Number{Term: 1, Seq: 1}}})
	core.Receive(owner.ID, &tier.Message{Stamp: tier.Stamp{Number: tier.Number{Term: 1, Seq: 2}}, Ack: first.Stamp.Number})
	report()
}
