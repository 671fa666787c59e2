package scheduler

import (
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/roundtrip"
)

func TestRecordsKeepEveryField(t *testing.T) {
	roundtrip.Check[Progress](t, nil)
	roundtrip.Check[TemplateRecord](t, nil)
}
