package leaf

import (
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/roundtrip"
)

func TestWhatIsStoredKeepsEveryField(t *testing.T) { roundtrip.Check[local](t, nil) }
