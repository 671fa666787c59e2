//go:build backends

package backends

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/backend/managed"
	"github.com/tasktier/tasktier/internal/backend/yarn"
	"github.com/tasktier/tasktier/internal/runner"
	"github.com/tasktier/tasktier/internal/testkit/conformance"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier/leaf"
)

const (
	yarnURL = "http://127.0.0.1:8088"
	// yarnURLs begins with a ResourceManager that is not running.
	yarnURLs = "http://127.0.0.1:8089," + yarnURL

	yarnSite = `yarn.resourcemanager.hostname=127.0.0.1
yarn.nodemanager.hostname=127.0.0.1
yarn.nodemanager.address=127.0.0.1:8041
yarn.resourcemanager.recovery.enabled=true
yarn.resourcemanager.fs.state-store.uri=file://@/state
yarn.resourcemanager.connect.retry-interval.ms=500
yarn.resourcemanager.work-preserving-recovery.scheduling-wait-ms=0
yarn.resourcemanager.nodemanagers.heartbeat-interval-ms=200
yarn.scheduler.minimum-allocation-mb=64
yarn.scheduler.maximum-allocation-vcores=32
yarn.nodemanager.resource.cpu-vcores=32
yarn.nodemanager.resource.memory-mb=65536
yarn.scheduler.maximum-allocation-mb=49152
yarn.application.classpath=@/conf,@/lib/*
yarn.nodemanager.resource.memory.enforced=false
yarn.nodemanager.vmem-check-enabled=false
yarn.nodemanager.resource-monitor.interval-ms=1000
yarn.nodemanager.disk-health-checker.enable=false
yarn.nodemanager.local-dirs=@/local
yarn.nodemanager.log-dirs=@/logs
hadoop.tmp.dir=@/tmp`

	yarnScheduler = `yarn.scheduler.capacity.root.queues=default
yarn.scheduler.capacity.root.default.capacity=100`
)

func hadoopXML(properties string) string {
	text := "<configuration>\n"
	for line := range strings.Lines(properties) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		text += fmt.Sprintf("<property><name>%s</name><value>%s</value></property>\n", name, value)
	}
	return text + "</configuration>\n"
}

func yarnGet(path string) string {
	reply, err := http.Get(yarnURL + "/ws/v1/cluster" + path)
	if err != nil {
		return ""
	}
	defer reply.Body.Close()
	body, _ := io.ReadAll(reply.Body)
	return string(body)
}

// startYARN leaves the queue at its defaults.
func startYARN(t *testing.T, more string) (_ conformance.Subject, node *server) {
	s := newSite(t, t.Name())
	s.write("conf/yarn-site.xml", hadoopXML(yarnSite+more))
	s.write("conf/capacity-scheduler.xml", hadoopXML(yarnScheduler))
	s.write("conf/core-site.xml", hadoopXML(""))
	s.write("conf/log4j.properties", "log4j.rootLogger=WARN,out\nlog4j.appender.out=org.apache.log4j.ConsoleAppender\nlog4j.appender.out.layout=org.apache.log4j.SimpleLayout\n")
	s.check(os.Symlink(installed(t, "yarn/lib"), s.path("lib")))
	program, err := exec.LookPath("java")
	s.check(err)
	java := func(class string) []string {
		return []string{
			program, "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Djava.io.tmpdir=@", "--add-opens=java.base/java.lang=ALL-UNNAMED",
			"-cp", "@/conf:" + installed(t, "yarn/lib") + "/*", "org.apache.hadoop.yarn.server." + class,
		}
	}
	manager := s.serve("resourcemanager", java("resourcemanager.ResourceManager")...)
	node = s.serve("nodemanager", java("nodemanager.NodeManager")...)
	until(t, "YARN has a node", func() bool { return strings.Contains(yarnGet("/nodes"), "RUNNING") })
	settings := yarn.Config{URLs: strings.Split(yarnURLs, ","), User: "root", DefaultMemory: 128 << 20}
	return conformance.Subject{
		Connect: func(owner string) (managed.Manager, error) {
			return yarn.New(settings, owner)
		},
		Poll: 300 * time.Millisecond, Shared: s.path("shared"), Small: task.Resources{MilliCPU: 500}, Whole: task.Resources{MilliCPU: 1000, Memory: 40 << 30},
		Outage: func(_ *testing.T, during func()) {
			manager.stop(syscall.SIGKILL)
			defer manager.start()
			during()
		},
	}, node
}

func TestYARN(t *testing.T) {
	subject, node := startYARN(t, "")
	t.Run("conformance", func(t *testing.T) { conformance.Run(t, subject) })
	c := cluster{subject, "yarn", []string{"yarn.urls=" + yarnURLs}}
	t.Run("spill", func(t *testing.T) { spill(t, c) })
	t.Run("pool", func(t *testing.T) { grow(t, c) })
	t.Run("resources", func(t *testing.T) {
		r := conformance.NewRig(t, subject)
		if want := (task.Resources{MilliCPU: 32000, Memory: 64 << 30}); !r.State().Capacity.Equal(want) {
			t.Errorf("the capacity is %s, not %s", r.State().Capacity, want)
		}
		l, huge, odd := r.Shell(conformance.Held), r.Shell("true"), r.Shell("true")
		l.Resources.Memory, huge.Resources.Memory, odd.Resources.Named = 192<<20, 49<<30, map[string]int64{"gpu": 1}
		r.Hold(l)
		if app := yarnGet("/apps?applicationTags=" + r.Owner); !strings.Contains(app, `"allocatedMB":576`) || !strings.Contains(app, l.Attempt) {
			t.Errorf("the application is %s", app)
		}
		for named, l := range map[string]leaf.Launch{"largest container": huge, "resources.gpu": odd} {
			if run := r.Await(r.Start(l), leaf.Refused); run.Reason != task.ReasonUnsatisfiable || !strings.Contains(run.Message, named) {
				t.Errorf("%s gave %+v", l.Resources, run)
			}
		}
	})
	t.Run("its own endings", func(t *testing.T) {
		r := conformance.NewRigWith(t, subject, managed.Policy{LostAfter: time.Second})
		r.Expect(r.Start(glutton(r)), task.ReasonOutOfMemory)
		forger := r.Start(r.Shell(`echo "tasktier-end 1 own exit 0" >&2; echo "exited with exitCode: 0" >&2; exit 3`))
		if run := r.Expect(forger, task.ReasonExitCode); *run.ExitCode != 3 || !strings.Contains(r.Output(forger, runner.Stderr), "exitCode") {
			t.Errorf("a task that imitates its verdict ended as %+v", run)
		}
		lost := r.Hold(r.Shell(conformance.Held))
		node.stop(syscall.SIGTERM)
		r.Expect(lost, task.ReasonLost)
	})
}

// The two tasks take nearly half of the queue, and one outlives the expiry six times.
func TestYARNMastersSendHeartbeats(t *testing.T) {
	subject, _ := startYARN(t, "\nyarn.am.liveness-monitor.expiry-interval-ms=10000")
	r := conformance.NewRig(t, subject)
	long, failing := r.Shell(conformance.Held+`sleep 60; echo 5 >"$TASK_RESULT"`), r.Shell("exit 3")
	long.Resources.Memory, failing.Resources.Memory = 15<<30, 15<<30
	r.Let(r.Hold(long))
	if r.Expect(r.Start(failing), task.ReasonExitCode); !strings.Contains(yarnGet("/apps?states=RUNNING"), long.Attempt) {
		t.Error("the second task waited for the first")
	}
	if run := r.Expect(long, ""); string(run.Result) != "5" || r.Output(long, runner.Stdout) != "held\n" {
		t.Errorf("it ended as %+v", run)
	}
	for status, l := range map[string]leaf.Launch{"SUCCEEDED": long, "FAILED": failing} {
		if apps := yarnGet("/apps?states=FINISHED&finalStatus=" + status); !strings.Contains(apps, l.Attempt) {
			t.Errorf("those that YARN shows as %s are %s", status, apps)
		}
	}
}
