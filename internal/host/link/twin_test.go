package link_test

import (
	"testing"

	"github.com/tasktier/tasktier/tier"
)

func TestACloneOfANodeCannotTakeItsLink(t *testing.T) {
	t.Parallel()
	parent, original := linked(t)
	clone := leading(t, "n1", tier.Node)
	clone.dial("", "admin", parent.url)
	clone.awaitLog("has the same id")
	original.send("top", 7)
	parent.hear("n1 7")

	original.Deposed()
	parent.awaitLinkAgain("n1")
}
