// Package journal collects what a core decides in one turn: the records to commit, the effects that
// follow, and when to wake. It also owns the core's identity and counters. It does no I/O.
package journal

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tasktier/tasktier/internal/core/budget"
	"github.com/tasktier/tasktier/internal/core/timer"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// The formats of records. A replicated group writes a newer one only once every member can read it.
const (
	FirstFormat = 1
	// CapableFormat may hold what the first release would drop or misread: works that require
	// capabilities, the records of the features that need them, and records in MessagePack.
	CapableFormat = 2
	NewestFormat  = CapableFormat
)

const (
	idKey   = "id"
	headKey = "head"
	// Records that may wait are committed with the next that may not, or at these bounds.
	lazyDelay = time.Second
	lazyLimit = 4096
)

// head is written by every commit.
type head struct {
	Format   int    `json:"format"`
	Revision uint64 `json:"revision"`
	Serial   uint64 `json:"serial"`
}

type write struct {
	key string
	// value is encoded when the turn ends, so it may change until then. Nil deletes.
	value any
}

// Journal is one core's. Its zero value is not usable; see Open.
type Journal struct {
	// ID is the core's identity on its links. Fresh is whether it was made by this Open.
	ID    string
	Fresh bool
	timer.Clock
	// Wake asks for a turn and does nothing else. It is stopped when each turn ends, so it suits what
	// the core looks at in every turn anyway.
	Wake *timer.Timer

	head               head
	term, seq, changes uint64
	writes             []write
	written            map[string]int
	// A turn commits if it is urgent or has relayed. Only in the first case do its reports wait for that.
	urgent, relayed bool
	meter           meter
	scratch         []byte
	lazySince       time.Time
	effects         []tier.Effect
	events          tier.Events
	changed         tier.Changed
}

// Open starts a new term on the stored records. The first turn always commits, so that no two
// cores that ever send a message have one term.
func Open(boot tier.Boot) (*Journal, error) {
	j := &Journal{Clock: timer.Clock{Now: boot.Now}, written: map[string]int{}, urgent: true}
	j.Wake = j.NewTimer(func() {})
	if err := Load(boot, headKey, &j.head); err != nil {
		return nil, err
	}
	if j.head.Format > NewestFormat {
		return nil, fmt.Errorf("the stored records have format %d, and this release reads up to %d; run a newer release", j.head.Format, NewestFormat)
	}
	if err := Load(boot, idKey, &j.ID); err != nil {
		return nil, err
	}
	if j.ID == "" {
		j.ID, j.Fresh = boot.Seed, true
		j.Put(idKey, j.ID)
	}
	j.term = j.head.Revision + 1
	j.AllowFormat(cmp.Or(boot.Format, NewestFormat))
	return j, nil
}

// AllowFormat notes that every replica reads this format. The format in use never falls.
func (j *Journal) AllowFormat(format int) {
	if format = min(format, NewestFormat); format > j.head.Format {
		j.head.Format, j.urgent = format, true
	}
}

// MayWrite reports whether records of this format may be stored.
func (j *Journal) MayWrite(format int) bool { return format <= j.head.Format }

// Require returns an error for a user whose field needs a format that may not be written yet.
func (j *Journal) Require(format int, field string) error {
	if j.MayWrite(format) {
		return nil
	}
	return &task.FieldError{Field: field, Message: "cannot be stored until every replica of this daemon runs this release; upgrade or remove those that are older or down"}
}

func seek(records []tier.Record, key string) (int, bool) {
	return slices.BinarySearchFunc(records, key, func(r tier.Record, key string) int { return strings.Compare(r.Key, key) })
}

// Load decodes one record, if it exists.
func Load[T any](boot tier.Boot, key string, into *T) error {
	if i, found := seek(boot.Records, key); found {
		return decode(boot.Records[i], into)
	}
	return nil
}

// Each decodes every record whose key has the prefix, and passes it on with the rest of its key.
func Each[T any](boot tier.Boot, prefix string, visit func(name string, value *T)) error {
	first, _ := seek(boot.Records, prefix)
	for _, r := range boot.Records[first:] {
		name, within := strings.CutPrefix(r.Key, prefix)
		if !within {
			break
		}
		value := new(T)
		if err := decode(r, value); err != nil {
			return err
		}
		visit(name, value)
	}
	return nil
}

// Put stores value, as it is when the turn ends, before any of the turn's effects.
func (j *Journal) Put(key string, value any) {
	j.PutLater(key, value)
	j.urgent = true
}

// PutLater is Put for what can be worked out again after a crash. It costs no commit of its own,
// yet is never overtaken by a later write.
func (j *Journal) PutLater(key string, value any) {
	j.changes++
	if i, again := j.written[key]; again {
		j.writes[i].value = value
		return
	}
	if len(j.writes) == 0 {
		j.lazySince = j.Now
	}
	j.written[key] = len(j.writes)
	j.writes = append(j.writes, write{key, value})
}

// Relay is Put for an end that whoever told of it would tell again to a rebuilt core. If the turn
// commits for nothing else, its reports go up meanwhile, and only its other effects wait.
func (j *Journal) Relay(key string, value any) {
	j.PutLater(key, value)
	j.relayed = true
}

// Delete removes a record, as lazily as PutLater.
func (j *Journal) Delete(key string) { j.PutLater(key, nil) }

// Confirm makes this turn commit, so its effects follow only if a quorum still has this leader.
func (j *Journal) Confirm() { j.urgent = true }

// Emit adds an effect to the turn.
func (j *Journal) Emit(e tier.Effect) { j.effects = append(j.effects, e) }

// Warn tells the operator something.
func (j *Journal) Warn(format string, args ...any) {
	j.Emit(tier.Warning{Message: fmt.Sprintf(format, args...)})
}

// Count notes an event for metrics.
func (j *Journal) Count(e tier.Event) { j.events = append(j.events, e) }

// TaskChanged wakes callers that wait on a task.
func (j *Journal) TaskChanged(id string) { j.changed.Tasks = append(j.changed.Tasks, id) }

// JobChanged wakes callers that wait on a job.
func (j *Journal) JobChanged(id string) { j.changed.Jobs = append(j.changed.Jobs, id) }

// Serial returns a number above every one that was returned before and committed.
func (j *Journal) Serial() uint64 {
	j.head.Serial++
	return j.head.Serial
}

// NewID returns an id that no core has used. Ids of one core sort by age.
func (j *Journal) NewID() string {
	serial := strconv.FormatUint(j.Serial(), 36)
	return j.ID + "-" + string(rune('0'+min(len(serial), 9))) + serial
}

// Stamp numbers a message.
func (j *Journal) Stamp() tier.Stamp {
	j.seq++
	return j.LastStamp()
}

// LastStamp is at least as new as every stamp that this core, or any before it, has sent.
func (j *Journal) LastStamp() tier.Stamp {
	stamp := tier.Stamp{Number: tier.Number{Term: j.term, Seq: j.seq}, Revision: j.head.Revision}
	if j.urgent || j.relayed {
		stamp.Revision++
	}
	return stamp
}

// Moment changes with the time, with each write and with each turn.
type Moment struct {
	now     time.Time
	changes uint64
}

// Moment returns the present one. What is worked out from a core's state holds until it changes.
func (j *Journal) Moment() Moment { return Moment{j.Now, j.changes} }

// Flush ends the turn.
func (j *Journal) Flush() tier.Turn {
	var records []tier.Record
	if j.relayed && !j.urgent {
		j.hurryReports()
	}
	if j.urgent || j.relayed || len(j.writes) >= lazyLimit || j.meter.bytes >= budget.Phase || (len(j.writes) > 0 && j.Wake.Await(j.lazySince.Add(lazyDelay))) {
		records = j.encodeWrites()
	}
	if len(j.changed.Tasks)+len(j.changed.Jobs) > 0 {
		j.Emit(j.changed)
	}
	if len(j.events) > 0 {
		j.Emit(j.events)
	}
	turn := tier.Turn{Records: records, Effects: j.effects, Wake: j.Next()}
	j.Wake.Stop()
	j.changes++
	j.meter.phaseFrom = j.meter.bytes
	j.effects, j.events, j.changed = nil, nil, tier.Changed{}
	return turn
}

// hurryReports has the turn's reports go as they would from a turn with no commit.
func (j *Journal) hurryReports() {
	for i, effect := range j.effects {
		if send, is := effect.(tier.Send); is && send.Message.Reports != nil {
			send.Early, send.Message.Stamp.Revision = true, j.head.Revision
			j.effects[i] = send
		}
	}
}

func (j *Journal) encodeWrites() []tier.Record {
	j.head.Revision++
	j.PutLater(headKey, &j.head)
	records := make([]tier.Record, len(j.writes))
	for i, w := range j.writes {
		records[i] = tier.Record{Key: w.key, Value: j.encode(w)}
	}
	if j.urgent, j.relayed, j.meter = false, false, (meter{}); len(j.writes) > lazyLimit {
		j.writes, j.written = nil, map[string]int{}
		return records
	}
	clear(j.writes)
	clear(j.written)
	j.writes = j.writes[:0]
	return records
}
