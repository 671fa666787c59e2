package sql

import (
	"encoding/json"
	"flag"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
)

var promtool = flag.String("promtool", "", "a promtool with which to check the scrapes too")

// shows waits until a daemon's scrape has each of these lines, and returns it.
func shows(t *testing.T, d *harness.Daemon, lines ...string) (scrape string) {
	t.Helper()
	for _, line := range lines {
		harness.Eventually(t, d.Name+" shows "+line, func() bool {
			scrape = d.Do(http.MethodGet, "/metrics", "").Want(http.StatusOK).Body
			return strings.Contains(scrape, "\ntasktier_"+line+"\n")
		})
	}
	if *promtool != "" {
		check := exec.Command(*promtool, "check", "metrics")
		check.Stdin = strings.NewReader(scrape)
		if output, err := check.CombinedOutput(); err != nil {
			t.Errorf("promtool on %s: %v\n%s", d.Name, err, output)
		}
	}
	return scrape
}

func TestMetrics(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	prod := f.Branch("prod", "pool.provider=process", "pool.max=3", "pool.node.cpu=1", "pool.node.memory=1GiB")
	n1 := f.Node("n1", harness.Under(prod), "node.resources.gpu=4")
	c := f.Coordinator("c", harness.Tier("main", prod), "routes.urgent.tiers=main", "routes.urgent.priority=9", "routes.urgent.when_full=preempt",
		"teams.admin.max.cpu=1000")
	for _, d := range f.Daemons() {
		d.Set("log.format=json")
		d.Start()
	}
	c.AwaitNodes(1)

	c.Run(harness.Shell("true"))
	c.Await(c.Submit(harness.Shell("exit 1")), task.Fail)
	big := harness.Shell("exec sleep 300")
	big.Resources.MilliCPU = 2000
	c.Await(c.Submit(big), task.Running)
	prod.Await(prod.Submit(big), task.Fail)
	big.Route = "urgent"
	c.Await(c.Submit(big), task.Running)
	c.Do(http.MethodPost, "/v1/jobs", `{"stages": [{"name": "s", "task": {"command": ["true"], "resources": {"cpu": 64}}, "count": 5000}]}`).Want(http.StatusCreated)

	scrapes := shows(t, c,
		`tasks{route="default",state="PENDING"} 5001`, `tasks{route="urgent",state="RUNNING"} 1`, `jobs{route="default",state="PENDING"} 1`,
		`tasks_waiting{reason="unsatisfiable",route="default"} 5000`, `tasks_waiting{reason="insufficient_resources",route="default"} 1`,
		`tasks_finished_total{reason="",route="default",state="SUCCESS"} 1`, `tasks_finished_total{reason="exit_code",route="default",state="FAIL"} 1`,
		`task_wait_seconds_count{route="default"} 3`, `task_preemptions_total{route="default"} 1`, `oldest_wait_seconds{route="urgent"} 0`,
		`capacity_cpu_cores{tier="main"} 2`, `free_cpu_cores{tier="main"} 0`, `free_resources{resource="gpu",tier="main"} 4`,
		`tier_state{state="active",tier="main"} 1`, `leader{kind="coordinator",name="c"} 1`, `raft_voters{kind="coordinator",name="c"} 1`)
	scrapes += shows(t, prod,
		`attempts{route="urgent",state="RUNNING"} 1`, `children{state="active"} 1`, `pool_max_machines 3`, `pool_machines{state="active"} 0`,
		`attempts_finished_total{reason="preempted",route="",state="FAIL"} 1`)
	scrapes += shows(t, n1, `attempt_preemptions_total{route=""} 1`, `state{state="active"} 1`, `store_writable 1`, `loop_responsive 1`)
	for _, series := range []string{`tasktier_attempt_refusals_total\{reason="insufficient_resources".*`, "tasktier_loop_commit_seconds_count", "tasktier_raft_commit_index"} {
		if !regexp.MustCompile("\n" + series + " [1-9]").MatchString(scrapes) {
			t.Errorf("%s has not risen", series)
		}
	}
	c.DoAs("", http.MethodGet, "/metrics", "").Want(http.StatusUnauthorized)
	for _, d := range f.Daemons() {
		logIsQuiet(t, d)
	}
	namesAgree(t, scrapes)
}

// logIsQuiet wants JSON lines, no error, and nothing about scrapes or queries.
func logIsQuiet(t *testing.T, d *harness.Daemon) {
	query(d, "SELECT * FROM tasks, nodes LIMIT 1")
	for line := range strings.Lines(d.Log()) {
		var entry struct{ Level, Msg, Path string }
		err := json.Unmarshal([]byte(line), &entry)
		if err != nil || entry.Msg == "" || entry.Level == "ERROR" || entry.Path == "/metrics" || strings.HasPrefix(entry.Path, "/v1/sql") {
			t.Errorf("%s logged %s", d.Name, line)
		}
	}
}

// namesAgree holds the manual and the alerts to the metrics that there are.
func namesAgree(t *testing.T, scrapes string) {
	manual := read(t, "../../docs/metrics.md")
	for _, name := range regexp.MustCompile(`tasktier_\w+`).FindAllString(read(t, "../../configs/alerts.yml")+manual, -1) {
		if !regexp.MustCompile("\n(# TYPE )?" + name + "[{ ]").MatchString(scrapes) {
			t.Errorf("the alerts or the manual name %s, which no daemon has", name)
		}
	}
	for _, match := range regexp.MustCompile(`# TYPE (tasktier_\w+)`).FindAllStringSubmatch(scrapes, -1) {
		if !strings.Contains(manual, "`"+match[1]+"`") {
			t.Errorf("the manual lacks %s", match[1])
		}
	}
}

func read(t testing.TB, file string) string {
	t.Helper()
	content, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// BenchmarkNodeMemory has the only process of its program, so that it shares no page of it.
func BenchmarkNodeMemory(b *testing.B) {
	node := harness.New(b).Node("n1").Start()
	report := func(unit string) {
		rollup := read(b, "/proc/"+strconv.Itoa(node.PID())+"/smaps_rollup")
		kiB, err := strconv.ParseFloat(regexp.MustCompile(`\nPss: +(\d+)`).FindStringSubmatch(rollup)[1], 64)
		if err != nil {
			b.Fatal(err)
		}
		b.ReportMetric(kiB/1024, unit)
	}
	report("MiB-idle")
	for range 100 {
		node.Do(http.MethodGet, "/metrics", "").Want(http.StatusOK)
	}
	report("MiB-scraped")
	query(node, "SELECT state, count(*) FROM tasks GROUP BY state")
	report("MiB-queried")
}

func TestAFollowerForwardsSQLAndShowsItsOwnMetrics(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	replicas := harness.Replicas(3, f.Branch, "prod")
	f.Start()
	for _, d := range replicas {
		harness.Eventually(t, "a replica answers SQL", func() bool {
			return strings.Contains(post(d, d.Token, "SELECT name FROM tiers").Body, `[["prod"]]`)
		})
	}
	harness.Eventually(t, "one replica leads, and it alone shows the core's gauges", func() bool {
		var all string
		for _, d := range replicas {
			all += shows(t, d, `raft_voters{kind="branch",name="prod"} 3`)
		}
		return strings.Count(all, `tasktier_leader{kind="branch",name="prod"} 0`) == 2 && strings.Count(all, "\ntasktier_nodes{") == 1
	})
}
