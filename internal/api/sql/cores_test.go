package sql

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/api"
	"github.com/tasktier/tasktier/internal/core/coordinator"
	"github.com/tasktier/tasktier/internal/core/row"
	"github.com/tasktier/tasktier/routes"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/leaf"
)

var admin = tier.Caller{Name: "admin", Admin: true}

// pair is a real coordinator and a real leaf, which the test steps.
type pair struct {
	t           testing.TB
	now         time.Time
	coordinator *coordinator.Core
	leaf        *leaf.Core
	// launched has the attempts that the leaf has launched and the test has not ended.
	launched []string
	// between, if set, runs before each look at the coordinator.
	between func()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newPair(t testing.TB, cores int64, keep int) *pair {
	p := &pair{t: t, now: time.Unix(1_800_000_000, 0)}
	history := tier.History{Keep: time.Hour, Max: keep}
	var err error
	p.coordinator, err = coordinator.New(tier.Boot{Now: p.now, Seed: "c"}, coordinator.Settings{
		Name: "c", History: history, Tiers: map[string]coordinator.Tier{"main": {LostAfter: time.Hour}},
		Routes: routes.NewTable([]routes.Route{routes.New("batch", "main")}, []string{"main"}),
	})
	must(t, err)
	p.leaf, err = leaf.New(tier.Boot{Now: p.now, Seed: "n"}, leaf.Settings{Settings: tier.Settings{Name: "n1", Kind: tier.Node, History: history}, Leases: true},
		leaf.Condition{Capacity: task.Resources{MilliCPU: cores * 1000}})
	must(t, err)
	must(t, p.coordinator.Connected(tier.Peer{ID: p.leaf.ID(), Name: "n1", Kind: tier.Node, Tier: "main"}))
	must(t, p.leaf.Connected(tier.Peer{ID: p.coordinator.ID(), Name: "c", Kind: tier.Coordinator, Above: true, Caller: admin}))
	return p
}

// step gives each core a turn.
func (p *pair) step() {
	p.now = p.now.Add(10 * time.Millisecond)
	p.coordinator.Begin(p.now)
	p.leaf.Begin(p.now)
	for _, effect := range p.coordinator.Step().Effects {
		if send, ok := effect.(tier.Send); ok {
			p.leaf.Receive(p.coordinator.ID(), send.Message)
		}
	}
	for _, effect := range p.leaf.Step().Effects {
		switch e := effect.(type) {
		case tier.Send:
			p.coordinator.Receive(p.leaf.ID(), e.Message)
		case leaf.Launch:
			p.launched = append(p.launched, e.Attempt)
			p.leaf.Observe(leaf.Observation{Attempt: e.Attempt, Phase: leaf.Running, Run: task.Run{StartedAt: p.now}})
		}
	}
}

// end ends the oldest running attempts, of which one in four fails.
func (p *pair) end(n int, random *rand.Rand) {
	n = min(n, len(p.launched))
	for _, id := range p.launched[:n] {
		run := task.Run{State: task.Success, ExitCode: new(0)}
		if random.IntN(4) == 0 {
			run = task.Run{State: task.Fail, Reason: task.ReasonExitCode, ExitCode: new(1)}
		}
		p.leaf.Observe(leaf.Observation{Attempt: id, Phase: leaf.Ended, Run: run})
	}
	p.launched = p.launched[n:]
}

func (p *pair) submit(specs ...*task.Spec) {
	_, _, err := p.coordinator.Submit(admin, specs)
	must(p.t, err)
}

func (p *pair) submitJob(id string, stages ...task.Stage) {
	_, _, err := p.coordinator.SubmitJob(admin, &task.Job{ID: id, Stages: stages})
	must(p.t, err)
}

func (p *pair) Family() (tier.Tree, []api.Child, error) {
	return tier.Tree{Kind: tier.Coordinator}, nil, nil
}

func (*pair) ask([]api.Child, *request) []api.Answer[*part] { return nil }

func (p *pair) query(query string) [][]any {
	p.t.Helper()
	d := Daemon{Read: func(_ context.Context, look func(row.Source)) error {
		if p.between != nil {
			p.between()
		}
		look(p.coordinator)
		return nil
	}}
	table, err := d.answer(p.t.Context(), p, query)
	must(p.t, err)
	return table.Rows
}

var sleep = task.Spec{Command: []string{"sleep", "1"}}

// The table and the tallies are each worked out their own way, and must agree with the listing.
func TestRowsAndTalliesAgreeWithTheListing(t *testing.T) {
	p, random := newPair(t, 4, 25), rand.New(rand.NewPCG(1, 1))
	retried := task.Spec{Command: sleep.Command, Route: "batch", Retries: 1}
	for turn := range 200 {
		switch id := fmt.Sprint("x", turn); turn % 40 {
		case 0:
			p.submitJob(id, task.Stage{Name: "a", Task: retried, Count: new(9), MaxParallel: 3}, task.Stage{Name: "b", Task: sleep, Count: new(5), After: []string{"a"}})
		case 7, 8:
			p.submit(&task.Spec{ID: id, Command: sleep.Command, Locks: []task.Lock{{Name: "l"}}}, new(retried), new(sleep))
		case 20:
			p.submitJob(id, task.Stage{Name: "p", Task: sleep, Partitions: []task.Partition{{Node: "n1"}, {Node: "gone"}, {}, {Node: "gone"}}})
		case 39:
			must(t, p.coordinator.CancelJob(admin, fmt.Sprint("x", turn-19)))
		}
		p.end(random.IntN(2), random)
		p.step()
		page, err := p.coordinator.List(task.Filter{Limit: 10_000})
		must(t, err)
		var want []string
		live, attempts := map[string]*row.Live{"default": {}, "batch": {}}, 0
		for _, s := range page.Tasks {
			want = append(want, fmt.Sprint(s.ID, " ", s.State, " ", s.Reason, " ", s.Path))
			live[s.Route].Add(s.State, 1)
			attempts += len(s.Attempts)
		}
		var got []string
		for _, cells := range p.query("SELECT printf('%s %s %s %s', task_id, state, reason, path) FROM tasks") {
			got = append(got, cells[0].(string))
		}
		if n := p.query("SELECT count(*) FROM attempts")[0][0]; !slices.Equal(got, want) || n != int64(attempts) {
			t.Fatalf("turn %d: %v attempts, want %d\n got %q\nwant %q", turn, n, attempts, got, want)
		}
		for route, tally := range p.coordinator.Tallies() {
			if tally.Tasks != *live[route] {
				t.Fatalf("turn %d: the tally of %s is %v, want %v", turn, route, tally.Tasks, *live[route])
			}
		}
	}
}

// The core leaves out what a query does not read, which must not change what it does read.
func TestAColumnReadAloneIsAsInTheWholeRow(t *testing.T) {
	p, random := newPair(t, 2, 100), rand.New(rand.NewPCG(3, 3))
	spec := task.Spec{Command: sleep.Command, Retries: 1, Labels: map[string]string{"a": "b"}}
	p.submitJob("j", task.Stage{Name: "s", Task: spec, Partitions: slices.Repeat([]task.Partition{{Args: []string{"x"}}}, 30)})
	p.submit(new(spec), new(sleep))
	for range 20 {
		p.end(1, random)
		p.step()
	}
	for table, columns := range map[string][]column[measured]{"tasks": taskColumns, "attempts": attemptColumns} {
		whole := p.query("SELECT * FROM " + table)
		for i, c := range columns {
			alone := p.query("SELECT " + c.Name + " FROM " + table)
			if len(whole) == 0 || !slices.EqualFunc(alone, whole, func(a, w []any) bool { return a[0] == w[i] }) {
				t.Errorf("%s.%s alone is %v", table, c.Name, alone)
			}
		}
	}
}

func TestTheCoreRunsBetweenSlicesAndEachTaskIsSeenOnce(t *testing.T) {
	p, random := newPair(t, 8, 100_000), rand.New(rand.NewPCG(2, 2))
	p.submitJob("big", task.Stage{Name: "s", Task: sleep, Count: new(70_000)})
	turns := 0
	p.between = func() {
		turns++
		p.end(3, random)
		p.step()
	}
	if got := fmt.Sprint(p.query("SELECT count(*), count(DISTINCT task_id) FROM tasks")); got != "[[70000 70000]]" || turns < 4 {
		t.Fatalf("got %s in %d slices", got, turns)
	}
}

func TestAFilterSparesTheTasksThatWereNeverOffered(t *testing.T) {
	p := newPair(t, 2, 100)
	p.submitJob("huge", task.Stage{Name: "s", Task: sleep, Count: new(task.MaxJobTasks)})
	for range 10 {
		p.step()
	}
	for query, want := range map[string]int64{
		"SELECT count(*) FROM tasks WHERE node = 'n1' AND state = 'RUNNING'": 2,
		"SELECT count(*) FROM tasks WHERE job_id = 'other'":                  0,
		"SELECT count(*) FROM attempts":                                      2,
	} {
		looks := 0
		p.between = func() { looks++ }
		if got := p.query(query)[0][0]; got != want || looks > 3 {
			t.Errorf("%s gave %v in %d slices", query, got, looks)
		}
	}
}
