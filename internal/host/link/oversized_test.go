package link_test

import (
	"bytes"
	"testing"

	"github.com/tasktier/tasktier/tier"
)

func TestAnOversizedMessageIsLogged(t *testing.T) {
	t.Parallel()
	parent := leading(t, "top", tier.Branch)
	stream, part := open(t, parent), bytes.Repeat([]byte(" "), 1<<20)
	for range 257 {
		if _, err := stream.Write(part); err != nil {
			break
		}
	}
	parent.awaitLog("message is over the limit")
}

func TestAnOversizedFrameIsRefusedByItsLength(t *testing.T) {
	t.Parallel()
	parent := leading(t, "top", tier.Branch)
	_, _ = open(t, parent, "Tasktier-Encoding", "msgpack-1").Write([]byte{0x10, 0, 0, 0})
	parent.awaitLog("message is over the limit")
}
