package e2e

import (
	"archive/zip"
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"flag"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/core/wire"
	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

var recordFormat = flag.String("record-format", "", "keep the recording in testdata/formats under this `name`; never replace that of a release")

// TestARecordingHoldsNothingOfThisMachine makes the directories and link messages that later releases
// must read. To keep them, once for each new format:
//
//	go test ./e2e -run ARecording -record-format 2
func TestARecordingHoldsNothingOfThisMachine(t *testing.T) {
	t.Parallel()
	into := t.TempDir()
	if *recordFormat != "" {
		into = filepath.Join("testdata", "formats", *recordFormat)
	}
	if err := os.MkdirAll(into, 0o755); err != nil {
		t.Fatal(err)
	}
	f := harness.New(t)
	daemons := keeper(f)
	coordinator, branch, node := daemons[0], daemons[1], daemons[2]
	taps := map[string]*tap{coordinator.Name: newTap(t, branch), node.Name: newTap(t, branch)}
	coordinator.Set("tiers.main.urls=" + taps[coordinator.Name].url)
	node.Set("tier.parent=" + taps[node.Name].url)
	f.Start()
	time.Sleep(time.Second)
	submitRecordedWork(coordinator)

	portable := func(name string, content []byte) []byte {
		// A status names its task's directory, which is a temporary one.
		rest := bytes.ReplaceAll(content, []byte(node.DataDir+"/run/"), nil)
		for _, local := range []string{f.Dir, harness.Bin(t), f.Token} {
			if bytes.Contains(rest, []byte(local)) {
				t.Errorf("%s holds %s", name, local)
			}
		}
		return content
	}
	for _, d := range daemons {
		d.Stop()
		save(t, filepath.Join(into, d.Name+".zip"), pack(t, d.DataDir, portable))
	}
	for name, tap := range taps {
		save(t, filepath.Join(into, name+".link"), string(portable(name+".link", tap.transcript(t))))
	}
}

func submitRecordedWork(c *harness.Daemon) {
	post(c, "?wait=1m", `{"id": "done", "labels": {"datasource": "wiki"}, "env": {"WORD": "hello"},
		"command": ["sh", "-c", "echo $WORD; echo '{\"rows\":7}' >$TASK_RESULT"]}`)
	post(c, "?wait=1m", `{"id": "failed", "command": ["sh", "-c", "exit 3"], "timeout": "1h", "resources": {"memory": "64MiB"}}`)
	post(c, "?wait=1m&until=RUNNING", `{"id": "cancelled", "command": ["sleep", "600"]}`)
	c.Do("DELETE", "/v1/tasks/cancelled", "")
	c.Await("cancelled", task.Fail)

	const lock = `"locks": [{"name": "wiki", "interval": "2026-01-01/2026-01-02"}]`
	post(c, "?wait=1m&until=RUNNING", `{"id": "holder", "command": ["sh", "-c", "test $TASK_ATTEMPT != 1 || exec sleep 600"], `+lock+`}`)
	post(c, "", `{"id": "waiter", "command": ["true"], `+lock+`}`)
	post(c, "", `{"id": "large", "command": ["true"], "resources": {"cpu": 8}}`)

	c.Do("PUT", "/v1/services/web", `{"task": {"command": ["sleep", "600"], "ports": ["http"]}}`).Want(201)
	c.Await(firstInstance(c), task.Running)

	c.Do("POST", "/v1/jobs", `{"id": "etl", "stages": [
		{"name": "scan", "task": {"command": ["sh", "-c", "cat $TASK_INPUTS"]}, "target_bytes": 20,
		 "inputs": [{"name": "a", "bytes": 10}, {"name": "b", "bytes": 10}, {"name": "c", "bytes": 10}]},
		{"name": "load", "after": ["scan"], "task": {"command": ["sh", "-c", "cat $TASK_INPUTS"], "resources": {"cpu": 8}},
		 "partitions": [{"inputs": ["x"]}, {"inputs": ["y", "z"]}]},
		{"name": "report", "after": ["load"], "task": {"command": ["true"]}}]}`).Want(201)
	c.Await("etl.scan.0", task.Success)
	c.Await("etl.scan.1", task.Success)
}

func firstInstance(c *harness.Daemon) string {
	return harness.Get[task.ServiceStatus](c, "/v1/services/web").Instances[0].Task
}

// pack zips a data directory, less what describes this machine's processes. The peons' runner has
// recordings of its own for those files.
func pack(t *testing.T, dir string, portable func(name string, content []byte) []byte) string {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || name == "run/boot" || name == "home.json" || strings.HasPrefix(name, "run/peons/") {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		file, err := w.Create(name)
		if err == nil {
			_, err = file.Write(portable(name, content))
		}
		return err
	})
	if err := errors.Join(err, w.Close()); err != nil {
		t.Fatal(err)
	}
	return archive.String()
}

// tap stands before a daemon, and keeps what passes on each connection.
type tap struct {
	url     string
	mu      sync.Mutex
	streams []*[2]bytes.Buffer
}

func newTap(t *testing.T, d *harness.Daemon) *tap {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	p := &tap{url: "http://" + listener.Addr().String()}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			far, err := net.Dial("tcp", d.Address)
			if err != nil {
				near.Close()
				continue
			}
			streams := new([2]bytes.Buffer)
			p.mu.Lock()
			p.streams = append(p.streams, streams)
			p.mu.Unlock()
			go p.relay(far, near, &streams[0])
			go p.relay(near, far, &streams[1])
		}
	}()
	return p
}

func (p *tap) relay(to io.WriteCloser, from io.Reader, kept *bytes.Buffer) {
	defer to.Close()
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		p.mu.Lock()
		kept.Write(buffer[:n])
		p.mu.Unlock()
		if _, failed := to.Write(buffer[:n]); err != nil || failed != nil {
			return
		}
	}
}

var linkHeader = regexp.MustCompile(`(?m)^(Connection|Upgrade|Tasktier-\w+): [^\r]*`)

// transcript is, of the link that said the most, the dialler's headers and then each end's messages.
func (p *tap) transcript(t *testing.T) (longest []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, streams := range p.streams {
		lines := linkHeader.FindAll(streams[0].Bytes(), -1)
		for i := range streams {
			// The connection may have served other requests first.
			_, upgraded, _ := bytes.Cut(streams[i].Bytes(), []byte("Upgrade: tasktier-link"))
			if _, frames, found := bytes.Cut(upgraded, []byte("\r\n\r\n")); found {
				lines = append(lines, transcribe(t, frames)...)
			}
		}
		if text := append(bytes.Join(lines, []byte("\n")), '\n'); len(text) > len(longest) {
			longest = text
		}
	}
	return longest
}

// transcribe gives a line for each whole message: what it means in JSON, a tab, and its bytes in base64.
func transcribe(t *testing.T, frames []byte) (lines [][]byte) {
	for len(frames) >= 4 && int(binary.BigEndian.Uint32(frames)) <= len(frames)-4 {
		var m tier.Message
		rest, err := (*wire.Message)(&m).UnmarshalMsg(frames[4:])
		meaning, jsonErr := json.Marshal(m)
		if err := errors.Join(err, jsonErr); err != nil {
			t.Fatal(err)
		}
		lines = append(lines, base64.StdEncoding.AppendEncode(append(meaning, '\t'), frames[4:len(frames)-len(rest)]))
		frames = rest
	}
	return lines
}
