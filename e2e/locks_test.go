package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
)

func claimants(claims []task.LockClaim) string {
	var names []string
	for _, claim := range claims {
		names = append(names, claim.Task+":"+claim.Name)
	}
	return strings.Join(names, " ")
}

func TestLocksPassInOrderWithRisingTokensAcrossARestart(t *testing.T) {
	t.Parallel()
	f, coordinator, _ := pair(t)
	done, order, tokens := newGate(f, "done"), filepath.Join(f.Dir, "order"), filepath.Join(f.Dir, "tokens")
	submit := func(id string, priority int, locks ...task.Lock) {
		spec := harness.Shell(`echo $TASK_ID >>"$1"; echo $TASK_LOCK_TOKEN >>"$2"; `+done.wait(), order, tokens)
		spec.ID, spec.Priority, spec.Locks = id, &priority, locks
		coordinator.Submit(spec)
	}
	submit("reader", 5, task.Lock{Name: "wiki", Interval: "2030-01-01/2030-01-03", Shared: true})
	harness.Eventually(t, "the reader has its token", func() bool { return len(linesOf(tokens)) == 1 })
	submit("writer", 0, task.Lock{Name: "wiki", Interval: "2030-01-02/2030-01-03"}, task.Lock{Name: "free"})
	submit("late-reader", 0, task.Lock{Name: "wiki", Shared: true})
	submit("urgent", 5, task.Lock{Name: "wiki", Interval: "2030-01-02/2030-01-03"})
	nextDay := harness.Shell("true")
	nextDay.Priority, nextDay.Locks = new(1), []task.Lock{{Name: "wiki", Interval: "2030-01-03/2030-01-04"}}
	coordinator.Run(nextDay)

	coordinator.Restart()
	locks, err := harness.Client(coordinator).Locks(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "the holders", claimants(locks.Holders), "reader:wiki")
	equal(t, "the waiters", claimants(locks.Waiters), "urgent:wiki writer:wiki writer:free late-reader:wiki")
	done.open(t)
	coordinator.Await("late-reader", task.Success)
	equal(t, "the order", strings.Join(linesOf(order), " "), "reader urgent writer late-reader")
	var granted []int
	for _, line := range linesOf(tokens) {
		token, _ := strconv.Atoi(line)
		granted = append(granted, token)
	}
	equal(t, "the tokens", fmt.Sprint(granted), fmt.Sprint(slices.Compact(slices.Sorted(slices.Values(granted)))))
}

func TestARevokedLockPassesOnlyOnceItsHolderIsDead(t *testing.T) {
	t.Parallel()
	f, coordinator, _ := pair(t)
	told, let := filepath.Join(f.Dir, "told"), newGate(f, "let")
	batch := harness.Shell(`trap 'echo stop >>"$1"' TERM; echo up >>"$1"; `+let.wait(), told)
	// It fills the node, and must be revoked all the same.
	batch.Resources.MilliCPU, batch.Locks = 2000, []task.Lock{{Name: "wiki"}}
	batch.Rerun, batch.KillGrace = new(false), new(task.Duration(harness.Patience))
	holder := coordinator.Submit(batch)
	harness.Eventually(t, "the holder is up", func() bool { return len(linesOf(told)) == 1 })

	urgent := harness.Shell(`[ -e "$1" ]`, string(let))
	urgent.Priority, urgent.Locks, urgent.LockGroup = new(9), batch.Locks, "g"
	postJob(coordinator, "", task.Job{ID: "j", Stages: []task.Stage{{Name: "s", Task: urgent, Count: new(2)}}})
	harness.Eventually(t, "the holder is told to stop", func() bool { return len(linesOf(told)) > 1 })
	equal(t, "why the job waits", harness.Get[task.JobStatus](coordinator, "/v1/jobs/j").Reason, task.ReasonLock)
	let.open(t)
	equal(t, "the counts", endOfJob(coordinator, "j").Counts, task.Counts{Success: 2})
	equal(t, "the holder's reason", coordinator.Await(holder, task.Fail).Reason, task.ReasonLockRevoked)
}
