package wire

import (
	"errors"
	"testing"

	"github.com/tinylib/msgp/msgp"

	"github.com/tasktier/tasktier/internal/testkit/roundtrip"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// message has the JSON of a tier.Message, which Message has no tags for.
type message tier.Message

func (m *message) MarshalMsg(b []byte) ([]byte, error)   { return (*Message)(m).MarshalMsg(b) }
func (m *message) UnmarshalMsg(b []byte) ([]byte, error) { return (*Message)(m).UnmarshalMsg(b) }
func (m *message) Msgsize() int                          { return (*Message)(m).Msgsize() }

func TestAMessageKeepsEveryField(t *testing.T) { roundtrip.Check[message](t, nil) }

func TestAFieldOfALaterReleaseIsSkipped(t *testing.T) {
	b := msgp.AppendMapStrStr(msgp.AppendString(msgp.AppendMapHeader(nil, 2), "novelty"), map[string]string{"a": "b"})
	var m Message
	if _, err := m.UnmarshalMsg(msgp.AppendInt(msgp.AppendString(b, "l"), 7)); err != nil || m.Lease != 7 {
		t.Errorf("got %+v, %v", m, err)
	}
}

func TestAFalseLengthReservesNoMemory(t *testing.T) {
	b := msgp.AppendString(msgp.AppendMapHeader(nil, 1), "c")
	if _, err := new(Spec).UnmarshalMsg(msgp.AppendArrayHeader(b, 1<<31)); !errors.Is(err, msgp.ErrLimitExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestTheLargestSpecIsWithinTheLimit(t *testing.T) {
	b, _ := (&Spec{Command: make([]string, task.MaxSpecBytes/len(`"",`))}).MarshalMsg(nil)
	if _, err := new(Spec).UnmarshalMsg(b); err != nil {
		t.Error(err)
	}
}
