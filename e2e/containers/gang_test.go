//go:build containers

package containers

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
)

func TestRanksHaveTheirPeersAndPMIInside(t *testing.T) {
	r := newRig(t)
	coordinator := r.fleet.Coordinator("coordinator", harness.Tier("main", r.Daemon))
	r.Start()
	out, err := r.fleet.Tierctl(coordinator, "run", "--count", "2", "--gang", "--mpi", "--image", r.image, "--", "sh", "-ec", `
		ask() { echo "cmd=$1" >&"$PMI_FD"; read -r reply <&"$PMI_FD"; }
		ask "init pmi_version=1 pmi_subversion=1"; ask barrier_in
		echo $(wc -l <"$TASK_PEERS") $(tail -n 1 /etc/group) "${reply%% *}"; ask finalize`).CombinedOutput()
	equal(t, fmt.Sprintf("the count of ranks in %q (%v)", out, err), strings.Count(string(out), "2 staff:x:50:app cmd=barrier_out\n"), 2)
	r.nothingIsLeft()
}
