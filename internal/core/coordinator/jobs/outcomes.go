package jobs

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"strings"

	"github.com/tasktier/tasktier/internal/core/coordinator/scheduler"
	"github.com/tasktier/tasktier/tier"
)

const (
	outcomesPrefix = "outcomes/"
	resultPrefix   = "result/"
	// chunkTasks is how many tasks' outcomes one record holds.
	chunkTasks = 1024
	// maxUpstream bounds TASK_UPSTREAM, which travels with the offers.
	maxUpstream = 16 << 20
)

// chunk has a bit for each task that has ended, and one for each that succeeded.
type chunk struct {
	Ended     []byte `json:"ended"`
	Succeeded []byte `json:"succeeded"`
}

// outcomes is what a stage remembers of every task, by chunk.
type outcomes map[int]*chunk

func (o outcomes) ended(index int) bool {
	ch := o[index/chunkTasks]
	return ch != nil && ch.Ended[index%chunkTasks/8]&(1<<(index%8)) != 0
}

func (o outcomes) succeeded(index int) bool {
	return o.ended(index) && o[index/chunkTasks].Succeeded[index%chunkTasks/8]&(1<<(index%8)) != 0
}

func (o outcomes) count() (ended, succeeded int) {
	for _, ch := range o {
		for i := range ch.Ended {
			ended, succeeded = ended+bits.OnesCount8(ch.Ended[i]), succeeded+bits.OnesCount8(ch.Succeeded[i])
		}
	}
	return ended, succeeded
}

func numberedKey(prefix string, s *stage, n int) string {
	return fmt.Sprintf("%s%s/%d", prefix, s.key(), n)
}

func numberedKeys[V any](prefix string, s *stage, m map[int]V) (keys []string) {
	for _, n := range slices.Sorted(maps.Keys(m)) {
		keys = append(keys, numberedKey(prefix, s, n))
	}
	return keys
}

func (o outcomes) keys(s *stage) []string { return numberedKeys(outcomesPrefix, s, o) }

func (m *Manager) putChunk(s *stage, n int, ch *chunk) {
	if s.outcomes == nil {
		s.outcomes = outcomes{}
	}
	s.outcomes[n] = ch
	m.j.Put(numberedKey(outcomesPrefix, s, n), ch)
}

func (m *Manager) markOutcome(s *stage, index int, succeeded bool) {
	ch := s.outcomes[index/chunkTasks]
	if ch == nil {
		ch = &chunk{make([]byte, chunkTasks/8), make([]byte, chunkTasks/8)}
	}
	ch.Ended[index%chunkTasks/8] |= 1 << (index % 8)
	if succeeded {
		ch.Succeeded[index%chunkTasks/8] |= 1 << (index % 8)
	}
	m.putChunk(s, index/chunkTasks, ch)
}

// results is the lines of TASK_UPSTREAM that a stage gives, by index. They outlive the tasks' history.
// Past maxUpstream no more are kept, and a stage that wants them fails.
type results struct {
	lines map[int]json.RawMessage
	bytes int
}

func (r *results) keys(s *stage) []string { return numberedKeys(resultPrefix, s, r.lines) }

func (r *results) add(index int, line json.RawMessage) {
	if r.lines == nil {
		r.lines = map[int]json.RawMessage{}
	}
	r.lines[index], r.bytes = line, r.bytes+len(line)+1
}

func (m *Manager) putResult(s *stage, index int, line json.RawMessage) {
	s.results.add(index, line)
	m.j.Put(numberedKey(resultPrefix, s, index), line)
}

// keepResult keeps a task's line if a stage wants it, or one may yet be added that does.
func (m *Manager) keepResult(s *stage, t *scheduler.Task) {
	wanted := s.job.Open
	for _, follower := range s.followers {
		if follower.Spec.Upstream {
			wanted = true
			follower.Template.DropWork()
		}
	}
	if !wanted || s.results.bytes > maxUpstream {
		return
	}
	line, err := json.Marshal(struct {
		ID     string          `json:"id"`
		Stage  string          `json:"stage"`
		Index  int             `json:"index"`
		Node   string          `json:"node"`
		Path   string          `json:"path"`
		Result json.RawMessage `json:"result,omitempty"`
	}{t.ID, s.Spec.Name, t.Index, t.Outcome.Node, t.Outcome.Path, t.Outcome.Result})
	if err == nil {
		m.putResult(s, t.Index, line)
	}
}

func (s *stage) upstreamBytes() (size int) {
	if s.Spec.Upstream {
		for _, before := range s.after {
			size += before.results.bytes
		}
	}
	return size
}

// Describe implements scheduler.Owner.
func (s *stage) Describe(w *tier.Work) {
	if s.gang != nil {
		s.gang.Describe(w)
	}
	if w.Job, w.Stage = s.job.ID, s.Spec.Name; s.Sealed {
		w.Count = s.Size()
	}
	if !s.Spec.Upstream {
		return
	}
	var lines strings.Builder
	for _, before := range s.after {
		for _, index := range slices.Sorted(maps.Keys(before.results.lines)) {
			if lines.Len() <= maxUpstream {
				lines.Write(before.results.lines[index])
				lines.WriteByte('\n')
			}
		}
	}
	w.Upstream = new(lines.String())
}
