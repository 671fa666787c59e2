package yarn

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/tasktier/tasktier/internal/backend/managed"
	"github.com/tasktier/tasktier/task"
)

// masterClass is compiled from Master.java and kept beside it, so that a build needs no Java.
//
//go:generate sh compile.sh
//go:embed Master.class
var masterClass []byte

const (
	// masterTag marks an application that has a master. Without it, the script runs in the master's
	// own container, as the first release had it.
	masterTag = "tasktier-master"
	// masterMiB is the size of the master's container.
	masterMiB = 384
	// viaMaster begins an Address that is the master's, whose log "container" has the unit's own.
	viaMaster = "master "
	// javaOptions keep the master within its memory, the virtual included.
	javaOptions = "-Xmx64m -Xss512k -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:CompressedClassSpaceSize=32m -XX:ReservedCodeCacheSize=16m -XX:-UsePerfData"
	// defaultClasspath is where Apache's own layout has the jars.
	defaultClasspath = "$HADOOP_CONF_DIR,$HADOOP_COMMON_HOME/share/hadoop/common/*,$HADOOP_COMMON_HOME/share/hadoop/common/lib/*," +
		"$HADOOP_YARN_HOME/share/hadoop/yarn/*,$HADOOP_YARN_HOME/share/hadoop/yarn/lib/*"
)

var containerAddress = regexp.MustCompile(`https?://[\w.:\[\]-]+/node/containerlogs/container_\w+`)

// masterScript starts the master of a unit of this size.
func masterScript(size resource) []byte {
	return fmt.Appendf(nil, `rm -f script; %s
exec >"$1/stdout" 2>"$1/stderr"
echo %s | base64 -d >Master.class
MALLOC_ARENA_MAX=1 exec "${JAVA_HOME:+$JAVA_HOME/bin/}java" %s -cp ".:$CLASSPATH" Master "$1" %d %d "$(echo %s | base64 -d)"
`, firstAttempt, base64.StdEncoding.EncodeToString(masterClass), javaOptions, size.MiB, size.Cores, base64.StdEncoding.EncodeToString([]byte(bootstrap(scriptSecret))))
}

// classpath is that which the cluster gives applications. The NodeManager expands its variables.
func (m *Manager) classpath(ctx context.Context) (string, error) {
	if known := m.knownClasspath.Load(); known != nil {
		return *known, nil
	}
	var conf struct{ Property struct{ Value string } }
	// The page may be closed to us, and lacks a setting that has no value.
	if err := m.rest.call(ctx, http.MethodGet, "/conf?name=yarn.application.classpath", nil, &conf); err != nil && statusOf(err)/100 != 4 {
		return "", fmt.Errorf("yarn.application.classpath: %w", err)
	}
	entries := strings.Fields(strings.ReplaceAll(cmp.Or(strings.TrimSpace(conf.Property.Value), defaultClasspath), ",", " "))
	path := strings.Join(entries, ":")
	m.knownClasspath.Store(&path)
	return path, nil
}

// withMaster completes the unit of an application that has a master, and whose master was placed.
func (a application) withMaster(u managed.Unit) managed.Unit {
	u.Address = viaMaster + u.Address
	switch own := containerAddress.FindString(a.Diagnostics); {
	case a.State == "RUNNING" && a.Progress == 0:
		u.State, u.StartedAt, u.Message = managed.Queued, time.Time{}, "its application master waits for a container"
	case a.State == "RUNNING" && a.Progress < 100:
		u.State = managed.Running
	case !a.final():
		// The master has yet to register, or is unregistering. Neither shows whether the script has run.
		u.State = managed.Starting
	case a.State == "FINISHED" && own != "":
		u.Address = own
	case a.State == "FINISHED" && strings.Contains(a.Diagnostics, withdrawal):
		u.StartedAt, u.Ending = time.Time{}, managed.Imposed(task.ReasonPreempted, "it was withdrawn before it started")
		u.Ending.Withdrawn = true
	case a.State == "FINISHED" && (a.FinishedTime == 0 || time.Since(time.UnixMilli(a.FinishedTime)) < time.Minute):
		// The master's last words show a moment after the state.
		u.State = managed.Starting
	case a.State == "FAILED":
		u.Ending = a.masterFailure()
	}
	return u
}

// masterFailure is the ending of a unit whose master died, which is never the task's doing.
func (a application) masterFailure() managed.Ending {
	reason := a.ending().Reason
	if reason != task.ReasonPreempted && reason != task.ReasonNodeFault {
		reason = task.ReasonLost
	}
	if _, said, has := strings.Cut(a.Diagnostics, "bytes of stderr :"); has && strings.Contains(a.Diagnostics, "exitCode: 1") &&
		regexp.MustCompile(`NoClassDefFoundError|Could not find or load|java: not found`).MatchString(said) {
		return managed.Imposed(task.ReasonNodeFault, "its application master did not start; check yarn.application.classpath and JAVA_HOME: "+managed.Clip(said))
	}
	return managed.Imposed(reason, "its application master ended; YARN says: "+managed.Clip(a.Diagnostics))
}

// locate returns the address of the container that runs a unit's script, or fs.ErrNotExist if there is none.
func (m *Manager) locate(ctx context.Context, u managed.Unit) (string, error) {
	master, via := strings.CutPrefix(u.Address, viaMaster)
	if !via {
		return u.Address, nil
	}
	u.Address = master
	log, err := m.Open(ctx, u, "container", false)
	if err != nil {
		return "", err
	}
	defer log.Close()
	text, err := io.ReadAll(io.LimitReader(log, 1<<10))
	return string(containerAddress.Find(text)), err
}
