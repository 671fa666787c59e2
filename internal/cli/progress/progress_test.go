package progress

import (
	"testing"

	"github.com/tasktier/tasktier/task"
)

func TestBar(t *testing.T) {
	for counts, want := range map[task.Counts]string{
		{}:                                     "[                              ] 0/0",
		{Success: 999, Pending: 1}:             "[============================= ] 999/1000",
		{Success: 999, Fail: 1}:                "[=============================x] 1000/1000, 1 failed",
		{Skipped: 10, Running: 3, Pending: 17}: "[==========>>>                 ] 10/30, 3 running",
	} {
		if got := Bar(counts); got != want {
			t.Errorf("%+v gave %s", counts, got)
		}
	}
}
