package e2e

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
)

// sharedFleet is one node of 8 CPU, on which ann is in the team ml and bob in etl.
func sharedFleet(t *testing.T, settings ...string) (*harness.Fleet, *harness.Daemon) {
	f := harness.New(t)
	node := f.Node("n1", "node.cpu=8")
	teams := []string{harness.Tier("main", node), "auth.users.ann.team=ml", "auth.users.bob.team=etl", "fairshare.half_life=0"}
	c := f.Coordinator("coordinator", slices.Concat(users, teams, settings)...)
	f.Start()
	c.AwaitNodes(1)
	return f, c
}

// tierctlAs runs tierctl as a user, and returns all that it printed.
func tierctlAs(t *testing.T, f *harness.Fleet, d *harness.Daemon, user string, args ...string) string {
	t.Helper()
	cmd := f.Tierctl(d, args...)
	cmd.Env = append(cmd.Env, "TASKTIER_TOKEN="+user+"-secret")
	said, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("tierctl %v: %v: %s", args, err, said)
	}
	return string(said)
}

func teamsOf(d *harness.Daemon) map[string]task.Team {
	teams := map[string]task.Team{}
	for _, team := range harness.Get[struct{ Teams []task.Team }](d, "/v1/teams").Teams {
		teams[team.Name] = team
	}
	return teams
}

func usageOf(d *harness.Daemon, query string) []task.Usage {
	return harness.Get[struct{ Usage []task.Usage }](d, "/v1/usage"+query).Usage
}

func TestFloodingTeamsHoldTheirSharesAndQuotas(t *testing.T) {
	t.Parallel()
	f, c := sharedFleet(t, "teams.ml.share=3")
	flood := func(user string, job string) {
		spec := task.Spec{Command: []string{"sleep", "1"}}
		c.DoAs(user+"-secret", "POST", "/v1/jobs", jsonOf(task.Job{ID: job, Stages: []task.Stage{{Name: "s", Count: new(100_000), Task: spec}}})).Want(201)
	}
	// part returns ml's part of the next so many core-seconds, and the most that it is seen to hold meanwhile.
	part := func(coreSeconds float64) (part float64, most int64) {
		held := func() (ml, all float64) {
			for _, line := range usageOf(c, "") {
				if all += line.Seconds["cpu"]; line.Team == "ml" {
					ml = line.Seconds["cpu"]
				}
			}
			return ml, all
		}
		mlBefore, before := held()
		harness.Eventually(t, "the fleet has run for a while", func() bool {
			ml, all := held()
			part, most = (ml-mlBefore)/(all-before), max(most, teamsOf(c)["ml"].Running.MilliCPU)
			return all-before >= coreSeconds
		})
		return part, most
	}
	flood("bob", "first")
	flood("ann", "second")
	part(24)
	share, _ := part(64)
	if t.Logf("with shares 3 and 1, ml held %.1f%%", 100*share); math.Abs(share-0.75) > 0.05 {
		t.Errorf("ml held %.1f%% of the fleet, and its share is 75%%", 100*share)
	}

	c.Set("teams.ml.max.cpu=2")
	c.Reload()
	harness.Eventually(t, "ml is down to its quota", func() bool { return teamsOf(c)["ml"].Running.MilliCPU <= 2000 })
	c.Restart()
	share, most := part(24)
	if t.Logf("with a quota of 2 CPU of 8, ml held %.1f%%, and at most %v CPU", 100*share, float64(most)/1000); most != 2000 {
		t.Errorf("ml held up to %d thousandths of a core, and its quota is 2 CPU", most)
	}
	harness.Eventually(t, "why names the quota", func() bool {
		return strings.Contains(tierctlAs(t, f, c, "ann", "why", "second.s.99999"), "quota: team ml holds 2 of its 2 CPU")
	})
	job := harness.Get[task.JobStatus](c, "/v1/jobs/second")
	equal(t, "the job's team and failures", fmt.Sprint(job.Team, job.Counts.Fail), "ml0")
	contains(t, "the teams", strings.Join(strings.Fields(tierctlAs(t, f, c, "viewer", "teams")), " "), "ml 3 75%")
	contains(t, "the metrics", c.Do("GET", "/metrics", "").Want(200).Body, `tasktier_team_quota{resource="cpu",team="ml"} 2`)
	contains(t, "SQL", c.Do("POST", "/v1/sql", `{"query": "SELECT name, share, max ->> 'cpu' FROM teams JOIN jobs ON team = name WHERE id = 'second'"}`).Want(200).Body, `["ml",3,2]`)
}

func TestWorkIsHeldUpdatedAndReleasedByItsOwnerOrAnAdmin(t *testing.T) {
	t.Parallel()
	f, c := sharedFleet(t)
	gate := newGate(f, "full")
	blocker := harness.Shell(gate.wait())
	blocker.Resources.MilliCPU = 8000
	c.Await(c.Submit(blocker), task.Running)
	const (
		plain = `{"id": "t", "command": ["true"], "labels": {"run": "a"}}`
		job   = `{"id": "j", "stages": [{"name": "s", "count": 3, "task": {"command": ["true"], "labels": {"run": "a"}}}]}`
	)
	c.DoAs("ann-secret", "POST", "/v1/tasks", plain).Want(201)
	c.DoAs("ann-secret", "POST", "/v1/jobs", job).Want(201)
	c.DoAs("ann-secret", "POST", "/v1/tasks", `{"id": "other", "command": ["true"], "labels": {"run": "b"}}`).Want(201)
	c.DoAs("bob-secret", "POST", "/v1/tasks", `{"id": "bobs", "command": ["true"], "labels": {"run": "a"}}`).Want(201)

	for _, path := range []string{"/v1/tasks/t", "/v1/jobs/j"} {
		c.DoAs("bob-secret", "PATCH", path, `{"held": true}`).Want(403)
		contains(t, "a refusal", c.DoAs("ann-secret", "PATCH", path, `{"priority": 11}`).Want(403).Body, "max_priority")
		c.DoAs("ann-secret", "PATCH", path, `{"max_parallel": -1}`).Want(422)
		c.DoAs("ann-secret", "PATCH", path, `{"hold": true}`).Want(422)
	}
	c.Do("GET", "/v1/tasks?label=run", "").Want(422)
	said := tierctlAs(t, f, c, "ann", "hold", "--label", "run=a")
	contains(t, "hold", said, "held 1 job and 1 task")
	contains(t, "hold", said, "other users")
	tierctlAs(t, f, c, "ann", "update", "--priority", "10", "t", "j")
	contains(t, "cancel", tierctlAs(t, f, c, "ops", "cancel", "--owner", "ann", "--label", "run=b"), "cancelled 0 jobs and 1 task")
	contains(t, "the audit log", c.Log(), "priority=10")
	c.DoAs("ann-secret", "POST", "/v1/tasks", plain).Want(200)
	c.DoAs("ann-secret", "POST", "/v1/jobs", job).Want(200)

	c.Restart()
	gate.open(t)
	c.Await("bobs", task.Success)
	for _, id := range []string{"t", "j.s.2"} {
		s := harness.Get[task.Status](c, "/v1/tasks/"+id)
		equal(t, id, fmt.Sprintln(s.State, s.Reason, s.Priority, s.Team), "PENDING held 10 ml\n")
	}
	queued := 0
	for _, w := range harness.Get[struct{ Queue []task.Waiting }](c, "/v1/queue").Queue {
		equal(t, "the reason in the queue", w.Reason, task.ReasonHeld)
		queued += w.Count
	}
	equal(t, "what waits in the queue and in the team", [2]int{queued, teamsOf(c)["ml"].Waiting}, [2]int{4, 4})
	tierctlAs(t, f, c, "ops", "release", "--owner", "ann")
	c.Await("t", task.Success)
	equal(t, "the job", endOfJob(c, "j").State, task.Success)
	c.Do("PATCH", "/v1/tasks/t", `{"held": true}`).Want(409)
}

func TestUsageOutlivesHistoryAndARestore(t *testing.T) {
	t.Parallel()
	f, c := sharedFleet(t, "usage.labels=project", "history.max=1")
	spec := harness.Shell(`[ "$TASK_INDEX" != 1 ] || [ -n "$MENDED" ]`)
	spec.Labels, spec.Retries = map[string]string{"project": `=HYPERLINK("x"),y`}, 1
	c.DoAs("ann-secret", "POST", "/v1/jobs", jsonOf(task.Job{ID: "j", Stages: []task.Stage{{Name: "s", Count: new(3), Task: spec}}})).Want(201)
	equal(t, "the job's attempts", endOfJob(c, "j").Usage.Attempts, 4)
	contains(t, "the job's status", tierctlAs(t, f, c, "ann", "status", "j"), "core-hours in 4 attempts")
	contains(t, "a retry of one task", tierctlAs(t, f, c, "ann", "retry", "--wait", "--env", "MENDED=1", "--memory", "64MiB", "j.s.1"), "SUCCESS")

	gate := newGate(f, "long")
	c.Await(c.Submit(harness.Shell(gate.wait())), task.Running)
	backup := filepath.Join(f.Dir, "backup")
	tierctlAs(t, f, c, "ops", "backup", backup)
	before := usageOf(c, "")
	wipe(t, c)
	mend(t, c, "--restore", backup)
	after := usageOf(c.Start(), "")
	equal(t, "ml's usage after a restore", jsonOf(after[1]), jsonOf(before[1]))
	if after[0].Estimated != 1 || after[0].Attempts > 2 {
		t.Errorf("what ran during the backup is now %+v", after[0])
	}
	contains(t, "the bill", tierctlAs(t, f, c, "viewer", "usage", "--by", "team,label:project", "--format", "csv"), "\n"+`ml,"'=HYPERLINK(""x""),y",5,0,`)
	contains(t, "SQL", c.Do("POST", "/v1/sql", `{"query": "SELECT owner, sum(attempts) FROM usage WHERE team = 'ml'"}`).Want(200).Body, `["ann",5]`)
	equal(t, "the lines of another time", len(usageOf(c, "?to=2001-01-01")), 0)
	for _, query := range []string{"from=yesterday", "from=2026-02-01&to=2026-01-01", "by=user", "by=label:unkept"} {
		c.Do("GET", "/v1/usage?"+query, "").Want(422)
	}
}
