// Package yarn runs units as YARN applications, through the ResourceManager's REST API. The command
// runs in the application master's container. It never registers as a master, so YARN shows it as
// ACCEPTED and then FAILED; the truth is the script's verdict, which YARN keeps in the diagnostics.
package yarn

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/tasktier/tasktier/internal/backend/managed"
	"github.com/tasktier/tasktier/internal/backend/script"
	"github.com/tasktier/tasktier/task"
)

const (
	apps = "/ws/v1/cluster/apps"
	// maxScript keeps an application within what a state store in ZooKeeper takes.
	maxScript = 768 << 10
	// bootstrap is the container's command. The script travels among the application's credentials,
	// because YARN splices commands and variables into shell unquoted, and copies them to its logs.
	bootstrap = `printenv HADOOP_TOKEN_FILE_LOCATION | xargs -I FILE grep -a ^tasktier: FILE | cut -c 10- | base64 -d | gzip -d >script && exec /bin/sh script <LOG_DIR>`
	// before refuses a second application attempt, which older releases make after a lost node.
	before = `rm -f script; tt_out=$1; case $CONTAINER_ID in *_01_*) ;; *) exit 1 ;; esac`
	// after puts the verdict where YARN copies from into the diagnostics of a container that fails.
	after = `[ "$tt_code" = 0 ] || { echo "$tt_verdict" >&2; exit 1; }`
	// expiryKey is how long YARN lets an application master be silent, which ours always is.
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
	log    *slog.Logger

	checkExpiry sync.Once
	window      window
}

// New returns the manager of owner's applications.
func New(c Config, owner string, log *slog.Logger) (*Manager, error) {
	rest, err := newREST(c)
	return &Manager{config: c, rest: rest, owner: owner, log: log}, err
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
	packed := pack(script.Render(w, script.Options{Before: before, After: after}))
	if len(packed) > maxScript {
		return managed.Never("its command, env, inputs and upstream take %s compressed, and YARN takes %s", task.Size(len(packed)), task.Size(maxScript))
	}
	if len(w.Resources.Named) > 0 && !(task.Resources{Named: w.Resources.Named}).IsZero() {
		return managed.Never("resources.%s: YARN's REST API takes only CPU and memory", task.Resources{}.Lacks(task.Resources{Named: w.Resources.Named}))
	}
	var fresh struct {
		ID   string   `json:"application-id"`
		Most resource `json:"maximum-resource-capability"`
	}
	if err := m.rest.call(ctx, http.MethodPost, apps+"/new-application", nil, &fresh); err != nil {
		return managed.NoRoom("%v", err)
	}
	m.checkExpiry.Do(func() { m.warnOfExpiry(ctx) })
	if w.Resources.Memory == 0 {
		w.Resources.Memory = m.config.DefaultMemory
	}
	s := submission{ID: fresh.ID, Name: w.Attempt, Type: "tasktier", Queue: m.config.Queue, MaxAttempts: 1}
	s.Resource = resource{MiB: managed.MiB(w.Resources), Cores: managed.Cores(w.Resources)}
	if !fresh.Most.amount().Covers(s.Resource.amount()) {
		return managed.Never("YARN's largest container has %s", fresh.Most.amount())
	}
	s.Tags.Tag = []string{m.owner}
	s.Container.Commands.Command = []string{bootstrap}
	s.Container.Credentials.Secrets.Entry = []entry{{"tasktier", base64.RawURLEncoding.EncodeToString(packed)}}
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

// pack returns the line that bootstrap looks for.
func pack(text []byte) []byte {
	var zipped bytes.Buffer
	zip := gzip.NewWriter(&zipped)
	_, _ = zip.Write(text)
	_ = zip.Close()
	return []byte("\ntasktier:" + base64.StdEncoding.EncodeToString(zipped.Bytes()) + "\n")
}

func (m *Manager) warnOfExpiry(ctx context.Context) {
	var conf struct{ Property struct{ Value string } }
	if m.rest.call(ctx, http.MethodGet, "/conf?name="+expiryKey, nil, &conf) != nil {
		return
	}
	if ms, err := strconv.ParseInt(conf.Property.Value, 10, 64); err == nil && ms < (24*time.Hour).Milliseconds() {
		m.log.Warn("YARN ends whatever runs for longer than "+expiryKey+"; raise it on the ResourceManager", "limit", time.Duration(ms)*time.Millisecond)
	}
}

// Withdraw is certain if the application is dead and was never given a container.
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

// Signal signals the container, whose end then shows that its processes are gone. A ResourceManager
// that cannot do that kills the application.
func (m *Manager) Signal(ctx context.Context, u managed.Unit, force bool) error {
	signal := "GRACEFUL_SHUTDOWN"
	if force {
		signal = "FORCEFUL_SHUTDOWN"
	}
	_, container := split(u.Address)
	err := m.rest.call(ctx, http.MethodPost, "/ws/v1/cluster/containers/"+container+"/signal/"+signal, nil, nil)
	if _, answered := errors.AsType[*statusError](err); answered && !notTaken(err) {
		return m.kill(ctx, u, "stopped by Tasktier")
	}
	return err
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
