package runner

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"slices"

	"github.com/tasktier/tasktier/internal/node/peon/protocol"
	"github.com/tasktier/tasktier/internal/node/relay"
	"github.com/tasktier/tasktier/internal/runner"
	"github.com/tasktier/tasktier/task"
)

const (
	// owedSuffix is of the file that says an attempt's logs have yet to be archived, for the next master.
	owedSuffix = "owed"
	// tailBytes is how much of a stream is archived, unless all of it is.
	tailBytes = 64 << 10
)

var logStreams = []string{protocol.Stdout, protocol.Stderr}

// owedLogs is an ended attempt whose logs are to go to its coordinator's store. They go after its end is
// reported, so that a store which is away delays no retry, and the node does not retire before they have.
type owedLogs struct {
	Format int    `json:"format"`
	Store  string `json:"store"`
	Task   string `json:"task"`
	Whole  bool   `json:"whole,omitempty"`

	attempt string
}

func (r *Runner) hasLog(id, stream string) bool {
	_, err := os.Lstat(r.layout.File(id, stream))
	return !errors.Is(err, fs.ErrNotExist)
}

// oweLogs has an ended attempt's logs archived, if its coordinator wants them and it printed anything.
func (r *Runner) oweLogs(a *attempt) {
	whole := a.Filing.Logs == "all"
	wanted := a.Filing.Store != "" && r.relay != nil && (whole || (a.Filing.Logs == "" && a.run.State == task.Fail))
	if !wanted || a.logsOwed || !slices.ContainsFunc(logStreams, func(stream string) bool { return r.hasLog(a.Attempt, stream) }) {
		return
	}
	a.logsOwed = true
	owed := owedLogs{Format: 1, Store: a.Filing.Store, Task: a.Env["TASK_ID"], Whole: whole, attempt: a.Attempt}
	text, _ := json.Marshal(owed)                                       // It is only strings and numbers.
	_ = os.WriteFile(r.layout.File(a.Attempt, owedSuffix), text, 0o600) // On a full disk this master still sends them.
	r.queueLogs(owed)
}

// resumeLogs takes up what an earlier master owed.
func (r *Runner) resumeLogs() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, id := range r.files.owedBefore {
		owed := owedLogs{attempt: id}
		if text, err := os.ReadFile(r.layout.File(id, owedSuffix)); err == nil && json.Unmarshal(text, &owed) == nil && r.relay != nil {
			r.queueLogs(owed)
		}
	}
	r.files.owedBefore = nil
}

// queueLogs gives each store a line of its own, so that one which is away holds up no other.
func (r *Runner) queueLogs(owed owedLogs) {
	line := r.files.owed[owed.Store]
	if r.files.owed[owed.Store] = append(line, owed); len(line) == 0 {
		r.workers.Go(func() { r.sendLogs(owed.Store) })
		r.showOwing()
	}
}

func (r *Runner) showOwing() {
	if owes := len(r.files.owed) > 0; owes != r.condition.Owes && !r.closed {
		r.condition.Owes = owes
		r.sink.Condition(r.condition)
	}
}

func (r *Runner) sendLogs(store string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for len(r.files.owed[store]) > 0 {
		owed := r.files.owed[store][0]
		r.mu.Unlock()
		for _, stream := range logStreams {
			err := relay.Persist(r.ctx, func(error) {}, func() error { return r.sendLog(owed, stream) })
			if err != nil && r.ctx.Err() == nil {
				r.log.Warn("cannot archive an attempt's log", "attempt", owed.attempt, "error", err)
			}
		}
		if r.mu.Lock(); r.ctx.Err() != nil {
			return
		}
		_ = os.Remove(r.layout.File(owed.attempt, owedSuffix))
		r.files.owed[store] = r.files.owed[store][1:]
	}
	delete(r.files.owed, store)
	r.showOwing()
}

// sendLog sends nothing of a stream that is empty, or has left the history while the store was away.
func (r *Runner) sendLog(owed owedLogs, stream string) error {
	if !r.hasLog(owed.attempt, stream) {
		return nil
	}
	read := func(to io.Writer) error { return r.Logs(r.ctx, owed.attempt, runner.Stream(stream), false, to) }
	// This read also finds a damaged file, which must not pass for a store that is away.
	var end tail
	if err := read(&end); err != nil {
		return err
	}
	body := end.reader()
	if owed.Whole && end.cut > 0 {
		reader, writer := io.Pipe()
		defer reader.Close()
		go func() { _ = writer.CloseWithError(read(writer)) }()
		body = reader
	}
	reply, err := r.relay.Send(r.ctx, http.MethodPut, owed.Store, "logs/"+owed.Task+"/"+owed.attempt+"/"+stream, body)
	if err != nil {
		return err
	}
	return reply.Body.Close()
}

// tail keeps the last tailBytes of what it is given.
type tail struct {
	kept []byte
	cut  int
}

func (t *tail) Write(p []byte) (int, error) {
	t.kept = append(t.kept, p...)
	if over := len(t.kept) - tailBytes; over > 0 {
		t.kept, t.cut = t.kept[:copy(t.kept, t.kept[over:])], t.cut+over
	}
	return len(p), nil
}

func (t *tail) reader() io.Reader {
	if t.cut == 0 {
		return bytes.NewReader(t.kept)
	}
	return bytes.NewReader(append(fmt.Appendf(nil, "[tasktier: %d bytes cut here; the archive keeps the last 64 KiB]\n", t.cut), t.kept...))
}
