package store

import (
	"testing"

	"github.com/tasktier/tasktier/internal/core/journal"
)

func TestAGroupTakesUpANewFormatOnlyOnceEveryMemberReadsIt(t *testing.T) {
	t.Parallel()
	g := startGroup(t, 3)
	leader, _ := g.lead()
	old := g.followers()[0]
	last := old.greeting()
	old.kill()
	last.Format = 0 // As the first release greets.
	check(leader.meet(last))
	_, tenure := g.lead()
	if format := tenure.Format(); format != journal.FirstFormat {
		t.Errorf("beside an old member the format is %d", format)
	}
	old.start()
	eventually(t, "the upgraded member is noticed", func() bool { return tenure.Format() == journal.NewestFormat })
}
