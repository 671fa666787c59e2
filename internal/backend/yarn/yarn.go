// Package yarn runs units as YARN applications, through the ResourceManager's REST API. Each has a
// small application master, Master.java, which runs the unit's script in a second container and
// leaves how that ended, with the script's verdict, in the application's diagnostics.
package yarn

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tasktier/tasktier/internal/backend/managed"
	"github.com/tasktier/tasktier/internal/backend/script"
	"github.com/tasktier/tasktier/task"
)

const (
	apps = "/ws/v1/cluster/apps"
	// maxScript keeps an application within what a state store in ZooKeeper takes.
	maxScript = 768 << 10
	// scriptSecret and masterSecret name the unit's script and its master's among the credentials.
	scriptSecret, masterSecret = "tasktier", "ttmaster"
	// firstAttempt refuses a second application attempt, which older releases make after a lost node.
	firstAttempt = `case $CONTAINER_ID in *_01_*) ;; *) exit 1 ;; esac`
	before       = `rm -f script; tt_out=$1`
	// after puts the verdict where YARN copies from into the diagnostics of a container that fails.
	after = `[ "$tt_code" = 0 ] || { echo "$tt_verdict" >&2; exit 1; }`
	// expiryKey is how long YARN lets an application master be silent.
	expiryKey = "yarn.am.liveness-monitor.expiry-interval-ms"
)

// Config is how applications are submitted.
type Config struct {
	URLs                []string
	User, Queue, CAFile string
	DefaultMemory       int64
}

// Manager implements managed.Manager.
type Manager struct {
	config Config
	rest   *rest
	owner  string

	knownClasspath atomic.Pointer[string]
	window         window
}

// New returns the manager of owner's applications.
func New(c Config, owner string) (*Manager, error) {
	rest, err := newREST(c)
	return &Manager{config: c, rest: rest, owner: owner}, err
}

// submission is the API's application submission context.
type submission struct {
	ID          string `json:"application-id"`
	Name        string `json:"application-name"`
	Type        string `json:"application-type"`
	Queue       string `json:"queue,omitempty"`
	MaxAttempts int    `json:"max-app-attempts"`
	Tags        struct {
		Tag []string `json:"tag"`
	} `json:"application-tags"`
	Resource  resource `json:"resource"`
	Container struct {
		Commands struct {
			Command []string `json:"command"`
		} `json:"commands"`
		Environment struct {
			Entry []entry `json:"entry"`
		} `json:"environment"`
		Credentials struct {
			Secrets struct {
				Entry []entry `json:"entry"`
			} `json:"secrets"`
		} `json:"credentials"`
	} `json:"am-container-spec"`
}

type entry struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// Create submits an application that YARN may attempt once.
func (m *Manager) Create(ctx context.Context, w managed.Work) error {
	packed := pack(scriptSecret, script.Render(w, script.Options{Before: before, After: after}))
	if len(packed) > maxScript {
		return managed.Never("its command, env, inputs and upstream take %s compressed, and YARN takes %s", task.Size(len(packed)), task.Size(maxScript))
	}
	if len(w.Resources.Named) > 0 && !(task.Resources{Named: w.Resources.Named}).IsZero() {
		return managed.Never("resources.%s: a YARN tier takes only CPU and memory", task.Resources{}.Lacks(task.Resources{Named: w.Resources.Named}))
	}
	var fresh struct {
		ID   string   `json:"application-id"`
		Most resource `json:"maximum-resource-capability"`
	}
	if err := m.rest.call(ctx, http.MethodPost, apps+"/new-application", nil, &fresh); err != nil {
		return managed.NoRoom("%v", err)
	}
	classpath, err := m.classpath(ctx)
	if err != nil {
		return managed.NoRoom("%v", err)
	}
	if w.Resources.Memory == 0 {
		w.Resources.Memory = m.config.DefaultMemory
	}
	size := resource{MiB: managed.MiB(w.Resources), Cores: managed.Cores(w.Resources)}
	if !fresh.Most.amount().Covers(size.amount()) {
		return managed.Never("YARN's largest container has %s", fresh.Most.amount())
	}
	s := submission{ID: fresh.ID, Name: w.Attempt, Type: "tasktier", Queue: m.config.Queue, MaxAttempts: 1, Resource: resource{MiB: masterMiB, Cores: 1}}
	s.Tags.Tag = []string{m.owner, masterTag}
	s.Container.Commands.Command = []string{bootstrap(masterSecret)}
	s.Container.Environment.Entry = []entry{{"CLASSPATH", classpath}}
	s.Container.Credentials.Secrets.Entry = []entry{
		{scriptSecret, base64.RawURLEncoding.EncodeToString(packed)},
		{masterSecret, base64.RawURLEncoding.EncodeToString(pack(masterSecret, masterScript(size)))},
	}
	body, err := json.Marshal(s)
	if err != nil {
		return managed.Never("%v", err)
	}
	switch err = m.rest.call(ctx, http.MethodPost, apps, body, nil); {
	case notTaken(err):
		return managed.NoRoom("%v", err)
	case statusOf(err)/100 == 4:
		return managed.Never("%v", err)
	}
	return err
}

// bootstrap is a container's command. Its script travels among the application's credentials, because
// YARN splices commands and variables into shell unquoted, and copies them to its logs.
func bootstrap(secret string) string {
	return `printenv HADOOP_TOKEN_FILE_LOCATION | xargs -I FILE grep -a ^` + secret + `: FILE | cut -d : -f 2 | base64 -d | gzip -d >script && exec /bin/sh script <LOG_DIR>`
}

// pack returns the line that bootstrap looks for.
func pack(secret string, text []byte) []byte {
	var zipped bytes.Buffer
	zip := gzip.NewWriter(&zipped)
	_, _ = zip.Write(text)
	_ = zip.Close()
	return []byte("\n" + secret + ":" + base64.StdEncoding.EncodeToString(zipped.Bytes()) + "\n")
}

// Withdraw is certain if the application is dead and was never given a container. A master that
// runs is asked instead, since it alone knows; its answer is the application's ending.
func (m *Manager) Withdraw(ctx context.Context, u managed.Unit) (bool, error) {
	if u.State == managed.Absent {
		return false, nil
	}
	for killed := false; ; killed = true {
		var reply struct{ App application }
		if err := m.rest.call(ctx, http.MethodGet, apps+"/"+u.ID, nil, &reply); err != nil {
			return false, err
		}
		switch state := reply.App.unit().State; {
		case state == managed.Withdrawn:
			return true, nil
		case state != managed.Queued:
			return false, nil
		case reply.App.State == "RUNNING":
			return false, m.signal(ctx, reply.App.AMContainerLogs, false)
		case killed:
			time.Sleep(100 * time.Millisecond)
		}
		if err := m.kill(ctx, u, withdrawal); err != nil {
			return false, err
		}
	}
}

func (m *Manager) kill(ctx context.Context, u managed.Unit, why string) error {
	body, _ := json.Marshal(map[string]string{"state": "KILLED", "diagnostics": why})
	err := m.rest.call(ctx, http.MethodPut, apps+"/"+u.ID+"/state", body, nil)
	if statusOf(err) == http.StatusNotFound {
		return nil
	}
	return err
}

// Signal signals the container, whose end then shows that its processes are gone. If there is none
// yet, or YARN will not signal it, the application is killed.
func (m *Manager) Signal(ctx context.Context, u managed.Unit, force bool) error {
	if u.State == managed.Starting && !force && strings.HasPrefix(u.Address, viaMaster) {
		return errors.New("its application master has yet to register")
	}
	address, err := m.locate(ctx, u)
	if err == nil {
		err = m.signal(ctx, address, force)
	}
	_, answered := errors.AsType[*statusError](err)
	if errors.Is(err, fs.ErrNotExist) || (answered && !notTaken(err)) || (err != nil && force) {
		return m.kill(ctx, u, "stopped by Tasktier")
	}
	return err
}

func (m *Manager) signal(ctx context.Context, address string, force bool) error {
	signal := "GRACEFUL_SHUTDOWN"
	if force {
		signal = "FORCEFUL_SHUTDOWN"
	}
	_, container := split(address)
	return m.rest.call(ctx, http.MethodPost, "/ws/v1/cluster/containers/"+container+"/signal/"+signal, nil, nil)
}

// Release kills an application that lives. YARN forgets the rest by itself.
func (m *Manager) Release(ctx context.Context, u managed.Unit) error {
	if u.State.Live() {
		if err := m.kill(ctx, u, "released by Tasktier"); err != nil {
			return err
		}
	}
	m.window.release(u.ID)
	return nil
}

// KeepsTime is true, because the script does.
func (*Manager) KeepsTime() bool { return true }
