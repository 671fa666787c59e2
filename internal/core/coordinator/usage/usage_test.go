package usage

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

var noon = time.Date(2030, 1, 31, 12, 0, 0, 0, time.UTC)

// desk is a book, and the records that it has stored.
type desk struct {
	*Book
	t       *testing.T
	records map[string][]byte
}

func newDesk(t *testing.T, settings Settings) *desk {
	d := &desk{t: t, records: map[string][]byte{}}
	d.open(noon, settings)
	return d
}

func (d *desk) open(now time.Time, settings Settings) {
	boot := tier.Boot{Now: now, Seed: "c"}
	for _, key := range slices.Sorted(maps.Keys(d.records)) {
		boot.Records = append(boot.Records, tier.Record{Key: key, Value: d.records[key]})
	}
	j, err := journal.Open(boot)
	if err == nil {
		d.Book, err = Open(j, boot)
	}
	if err != nil {
		d.t.Fatal(err)
	}
	d.Reload(settings)
}

// commit takes turns until no timer is due.
func (d *desk) commit() {
	for due := true; due; {
		d.j.Fire()
		d.j.Confirm()
		turn := d.j.Flush()
		for _, r := range turn.Records {
			if d.records[r.Key] = r.Value; r.Value == nil {
				delete(d.records, r.Key)
			}
		}
		due = !turn.Wake.IsZero() && !turn.Wake.After(d.j.Now)
	}
}

// rebuild goes on from what is stored, as a new leader does.
func (d *desk) rebuild() {
	d.commit()
	d.open(d.j.Now, d.settings)
}

func (d *desk) expect(s *Snapshot, by string, want ...string) {
	d.t.Helper()
	lines, err := s.Report(strings.Fields(by))
	var got []string
	for _, l := range lines {
		got = append(got, strings.Join(strings.Fields(fmt.Sprintln(l.Day, l.Team, l.Owner, l.Labels, l.Attempts, l.Estimated, l.Seconds)), " "))
	}
	if err != nil || !slices.Equal(got, want) {
		d.t.Errorf("by %q: %v\n%s\nwant:\n%s", by, err, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func (d *desk) all() *Snapshot { return d.Snapshot(time.Time{}, time.Time{}) }

func ran(team string, start time.Time, length time.Duration) *Attempt {
	return &Attempt{Account: Account{Team: team, Owner: team}, Needs: task.Resources{MilliCPU: 500}, Start: start, Length: length}
}

func TestALongAttemptCountsOnceAndDayByDay(t *testing.T) {
	d, long := newDesk(t, Settings{}), ran("ml", noon, 36*time.Hour)
	long.Needs.Named = map[string]int64{"gpu": 2}
	d.Record(ran("etl", noon, 2*time.Second))
	days := []string{
		"2030-01-31 etl map[] 1 0 map[cpu:1 gpu:0 memory:0]",
		"2030-01-31 ml map[] 1 0 map[cpu:21600 gpu:86400 memory:0]",
		"2030-02-01 ml map[] 0 0 map[cpu:43200 gpu:172800 memory:0]",
	}
	running := d.all()
	running.Running = []Attempt{*long}
	d.Record(long)
	d.expect(running, "day team", days...)
	d.rebuild()
	d.expect(d.all(), "day team", days...)
	february := noon.Add(12 * time.Hour)
	d.expect(d.Snapshot(february, time.Time{}), "", "ml map[] 0 0 map[cpu:43200 gpu:172800 memory:0]")
	d.expect(d.Snapshot(time.Time{}, february), "route", "map[] 2 0 map[cpu:21601 gpu:86400 memory:0]")
}

func TestSpaceIsBoundedAndNothingIsLost(t *testing.T) {
	d := newDesk(t, Settings{Keep: 2 * day, Labels: []string{"run"}})
	record := func(owner, value string) {
		a := ran(owner, d.j.Now, 2*time.Second)
		a.Labels = d.Labels(map[string]string{"run": value, "ignored": value})
		d.Record(a)
	}
	for range 10 {
		d.j.Now = d.j.Now.Add(day)
		for i := range 2000 {
			record(fmt.Sprint("flood", i%8), fmt.Sprint(i, strings.Repeat("é", 500)))
		}
		record("modest", "a&b=c")
		d.rebuild()
	}
	bytes := 0
	for _, value := range d.records {
		bytes += len(value)
	}
	if len(d.records) > 3*(dayRows+10) || bytes > 1<<20 {
		t.Errorf("three days take %d records and %d bytes", len(d.records), bytes)
	}
	d.expect(d.all(), "route", "map[] 6003 0 map[cpu:6003 memory:0]")
	lines, _ := d.all().Report([]string{"owner", "label:run"})
	if last := lines[len(lines)-1]; last.Owner != "modest" || last.Labels["run"] != "a&b=c" || lines[0].Labels["run"] != other {
		t.Errorf("after a flood of labels, the first line is %+v and the last %+v", lines[0], last)
	}
	for _, by := range []string{"label:ignored", "label:", "user"} {
		if _, err := d.all().Report([]string{by}); err == nil {
			t.Errorf("a report by %s is not refused", by)
		}
	}
}

func TestALateReportReplacesAnEstimateOnce(t *testing.T) {
	d, a := newDesk(t, Settings{}), ran("ml", noon, 10*time.Second)
	a.Estimated = true
	d.Expect("a1", a, true)
	d.Record(a)
	d.rebuild()
	d.expect(d.all(), "", "ml map[] 1 1 map[cpu:5 memory:0]")
	for range 2 {
		d.Correct("a1", func(a *Attempt) bool { a.Length, a.Estimated = 30*time.Second, false; return true })
		d.rebuild()
		d.expect(d.all(), "", "ml map[] 1 0 map[cpu:15 memory:0]")
	}
}

func TestAJobsTotalsHaveWhatRunsAndWhatWasUsed(t *testing.T) {
	d, a := newDesk(t, Settings{}), ran("ml", noon, 100*time.Second)
	a.Job, a.Needs.Memory, a.CPUTime, a.PeakMemory = "j", 1000, 10*time.Second, 250
	d.Record(a)
	d.rebuild()
	d.CountRunning("j", a.Needs, noon.Add(-10*time.Second), 1)
	d.j.Now = noon.Add(10 * time.Second)
	u := d.Job("j")
	if got := fmt.Sprint(u.Attempts, u.Seconds, *u.CPUUsed, *u.MemoryUsed); got != "2 map[cpu:60 memory:120000] 0.2 0.25" {
		t.Errorf("the job's totals are %s", got)
	}
	d.ForgetJob("j")
	if d.rebuild(); d.Job("j") != nil {
		t.Error("the totals of a job outlive it")
	}
	d.expect(d.all(), "", "ml map[] 1 0 map[cpu:50 memory:100000]")
}
