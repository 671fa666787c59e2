package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
)

func TestAGangThroughTierctl(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	tree := f.Tree(1, 2).Up()
	run := func(wantCode int, args ...string) string {
		t.Helper()
		cmd := f.Tierctl(tree.Coordinator, append([]string{"run"}, args...)...)
		said, _ := cmd.CombinedOutput()
		if code := cmd.ProcessState.ExitCode(); code != wantCode {
			t.Fatalf("%v exits with %d, not %d:\n%s", args, code, wantCode, said)
		}
		return string(said)
	}
	expect := func(said string, wanted ...string) {
		t.Helper()
		for _, want := range wanted {
			if !strings.Contains(said, want) {
				t.Errorf("no %q in:\n%s", want, said)
			}
		}
	}

	// One node's set-up is slow, and no rank may start before it is done.
	setup := fmt.Sprintf(`if [ $TASK_NODE = n2 ]; then sleep 0.5; touch %s/ready; fi`, f.Dir)
	said := run(0, "--gang", "--count", "3", "--setup", setup, "--", "sh", "-ec",
		`test -e "$0/ready"; test $MASTER_PORT -gt 0; printf '%s/%s %s/%s %s %s' $RANK $WORLD_SIZE $LOCAL_RANK $LOCAL_WORLD_SIZE $MASTER_ADDR $(wc -l <$TASK_PEERS)`, f.Dir)
	expect(said, "[0] 0/3 0/2 127.0.0.1 3\n", "[1] 1/3 1/2 127.0.0.1 3\n", "[2] 2/3 0/1 127.0.0.1 3\n")

	said = run(5, "--gang", "--count", "3", "--retries", "1", "--", "sh", "-c",
		`if [ $RANK = 1 ]; then echo generation $TASK_ATTEMPT >&2; exit 5; fi; sleep 600`)
	expect(said, "[1] generation 1\n", "[1] generation 2\n", "in generation 2, rank 1 failed first, on n1: exited with 5")

	// The server's word ends a rank, as for MPI_Abort.
	said = run(9, "--gang", "--mpi", "--count", "2", "--", "sh", "-c",
		`echo cmd=barrier_in >&3; read reply <&3; echo $PMI_RANK/$PMI_SIZE $reply; [ $RANK = 0 ] || echo cmd=abort exitcode=9 >&3; sleep 600`)
	expect(said, "[1] 1/2 cmd=barrier_out", "rank 1 failed first")

	expect(run(127, "--gang", "--count", "3", "--setup", "exit 3", "--", "true"), "failed first")
}
