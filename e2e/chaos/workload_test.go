//go:build chaos

package chaos

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
)

// script notes its start and its end in the marker file. Given a guard, it holds a lock of the
// kernel's on that file for as long as any of its processes lives, and notes if it could not.
const script = `cd "$1"
if [ -n "$3" ]; then
	exec 9>"guard.$3"
	flock -n 9 || echo "overlap $TASK_ID $TASK_ATTEMPT" >>markers
fi
echo "start $TASK_ID $TASK_ATTEMPT" >>markers
[ "$2" = 0 ] || sleep "$2"
echo "end $TASK_ID $TASK_ATTEMPT" >>markers`

// workload is mostly short tasks, with enough long ones that every fault finds some running.
func workload(dir string, count int) []task.Spec {
	specs := make([]task.Spec, count)
	for i := range specs {
		id := fmt.Sprint("t", i)
		switch spec := &specs[i]; i % 50 {
		case 0:
			// It outlasts a lease, so a copy that ignored its lease would meet its successor.
			*spec = harness.Shell(script, dir, "15", id)
			spec.Fenced = true
		case 1:
			lock := fmt.Sprint("lock", i/50%8)
			*spec = harness.Shell(script, dir, "1", lock)
			spec.Locks = []task.Lock{{Name: lock}}
		case 2:
			*spec = harness.Shell(script, dir, "8", "")
		case 3:
			*spec = harness.Shell(script, dir, "8", "")
			spec.Rerun = new(false)
		default:
			*spec = harness.Shell(script, dir, "0", "")
			spec.Rerun = new(i%2 == 0)
		}
		specs[i].ID = id
	}
	return specs
}

// submit spreads the tasks over a period. It repeats each batch, at one replica after another, until
// that is acknowledged, and never after.
func submit(ctx context.Context, replicas []*client.Client, specs []task.Spec, period time.Duration) error {
	const batchSize = 20
	ctx, stop := context.WithTimeout(ctx, period+2*harness.Patience)
	defer stop()
	pace := period * batchSize / time.Duration(len(specs))
	next, asked := time.Now(), 0
	for batch := range slices.Chunk(specs, batchSize) {
		time.Sleep(time.Until(next))
		for next = next.Add(pace); ; asked++ {
			try, cancel := context.WithTimeout(ctx, 3*time.Second)
			_, err := replicas[asked%len(replicas)].SubmitBatch(try, batch)
			over := try.Err() != nil
			cancel()
			if err == nil {
				break
			}
			if !over || ctx.Err() != nil {
				return err
			}
		}
	}
	return nil
}

// audit holds the coordinator's account of the tasks against the markers, and returns each breach.
func audit(specs []task.Spec, statuses map[string]task.Status, markers []string) (breaches []string) {
	breach := func(format string, args ...any) { breaches = append(breaches, fmt.Sprintf(format, args...)) }
	seen, starts := map[string]int{}, map[string]int{}
	for _, line := range markers {
		event, rest, _ := strings.Cut(line, " ")
		id, _, _ := strings.Cut(rest, " ")
		seen[line]++
		switch {
		case event == "overlap":
			breach("%s: two live copies, at attempt %s", id, rest)
		case event == "start" && seen[line] > 1:
			breach("%s: an attempt started twice: %s", id, rest)
		case event == "start":
			starts[id]++
		}
	}
	for _, spec := range specs {
		status, known := statuses[spec.ID]
		ended := slices.ContainsFunc(status.Attempts, func(a task.Attempt) bool {
			return a.State == task.Success && seen[fmt.Sprint("end ", spec.ID, " ", a.Number)] == 1
		})
		// A fenced task is given up, as it should be, once it has lost its lease five times.
		spent := spec.IsFenced() && status.State == task.Fail && status.Reason == task.ReasonLost && len(status.Attempts) >= 5
		switch {
		case !known:
			breach("%s: forgotten", spec.ID)
		case !spec.MayRerun() && starts[spec.ID] > 1:
			breach("%s: ran again, with rerun false", spec.ID)
		case status.State == task.Success && !ended:
			breach("%s: reported a success that left no marker: %+v", spec.ID, status.Attempts)
		case status.State != task.Success && !spent:
			breach("%s: is %s (%s: %s): %+v", spec.ID, status.State, status.Reason, status.Message, status.Attempts)
		}
	}
	return breaches
}

func TestTheAuditFindsEachBreach(t *testing.T) {
	specs := []task.Spec{{ID: "t", Rerun: new(false)}}
	success := task.Run{State: task.Success}
	good := map[string]task.Status{"t": {Run: success, Attempts: []task.Attempt{{Number: 1, Run: success}}}}
	for want, c := range map[string]struct {
		statuses map[string]task.Status
		markers  string
	}{
		"":                {good, "start t 1,end t 1"},
		"forgotten":       {nil, "start t 1,end t 1"},
		"started twice":   {good, "start t 1,start t 1,end t 1"},
		"two live copies": {good, "overlap t 1,start t 1,end t 1"},
		"ran again":       {good, "start t 1,start t 2,end t 1"},
		"left no marker":  {good, "start t 1"},
		"is PENDING":      {map[string]task.Status{"t": {Run: task.Run{State: task.Pending}}}, ""},
	} {
		got := strings.Join(audit(specs, c.statuses, strings.Split(c.markers, ",")), "\n")
		if !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s gave %q, want %q", c.markers, got, want)
		}
	}
}
