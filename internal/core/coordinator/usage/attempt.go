package usage

import (
	"iter"
	"maps"
	"math"
	"time"

	"github.com/tasktier/tasktier/task"
)

// date is a day in UTC, counted from 1970.
type date int

const lastDate = date(math.MaxInt32)

func dateOf(t time.Time) date { return date(t.Unix() / int64(day/time.Second)) }

func (d date) start() time.Time { return time.Unix(int64(d)*int64(day/time.Second), 0).UTC() }

// Attempt is what one attempt held, and for how long.
type Attempt struct {
	Account
	Job    string         `json:"job,omitempty"`
	Needs  task.Resources `json:"needs"`
	Start  time.Time      `json:"start"`
	Length time.Duration  `json:"length"`
	// Estimated means that its node never said when it ended.
	Estimated bool `json:"estimated,omitempty"`
	// CPUTime and PeakMemory are what it used, if that was measured.
	CPUTime    time.Duration `json:"-"`
	PeakMemory int64         `json:"-"`
}

// byDay yields the attempt's part of each day from first and before end.
func (a *Attempt) byDay(first, end date) iter.Seq2[date, total] {
	return func(yield func(date, total) bool) {
		started, finish := dateOf(a.Start), a.Start.Add(a.Length)
		for d := max(started, first); d < end && (d == started || d.start().Before(finish)); d++ {
			from, to := max(d.start().Sub(a.Start), 0), min((d+1).start().Sub(a.Start), a.Length)
			if !yield(d, a.part(to-from, d == started)) {
				return
			}
		}
	}
}

// part returns the total of some of the attempt's time. The part in which it started counts it.
func (a *Attempt) part(length time.Duration, counts bool) total {
	t := total{Seconds: secondsOf(a.Needs, length)}
	if counts {
		t.Attempts = 1
		if a.Estimated {
			t.Estimated = 1
		}
	}
	return t
}

// total is a sum of attempts.
type total struct {
	Attempts  int64   `json:"attempts"`
	Estimated int64   `json:"estimated,omitempty"`
	Seconds   seconds `json:"seconds"`
}

func (t total) plus(o total, sign int64) total {
	return total{t.Attempts + sign*o.Attempts, t.Estimated + sign*o.Estimated, t.Seconds.plus(o.Seconds, float64(sign))}
}

// seconds is cores, bytes and units, each times seconds. Its methods never change Named.
type seconds struct {
	CPU    float64            `json:"cpu"`
	Memory float64            `json:"memory,omitempty"`
	Named  map[string]float64 `json:"named,omitempty"`
}

func secondsOf(held task.Resources, length time.Duration) seconds {
	n := length.Seconds()
	s := seconds{CPU: float64(held.MilliCPU) / 1000 * n, Memory: float64(held.Memory) * n}
	for name, units := range held.Named {
		// What never ran may name any resource at all.
		if units > 0 && n > 0 {
			if s.Named == nil {
				s.Named = map[string]float64{}
			}
			s.Named[name] = float64(units) * n
		}
	}
	return s
}

func (s seconds) plus(o seconds, times float64) seconds {
	s.CPU, s.Memory = s.CPU+times*o.CPU, s.Memory+times*o.Memory
	if len(o.Named) == 0 {
		return s
	}
	named := make(map[string]float64, len(o.Named))
	maps.Copy(named, s.Named)
	for name, n := range o.Named {
		named[name] += times * n
	}
	s.Named = named
	return s
}

// shown is rounded to millionths, and bytes to whole ones, which hides the noise of sums.
func (s seconds) shown() map[string]float64 {
	round := func(n float64) float64 { return max(math.Round(n*1e6)/1e6, 0) }
	shown := map[string]float64{"cpu": round(s.CPU), "memory": max(math.Round(s.Memory), 0)}
	for name, n := range s.Named {
		shown[name] = round(n)
	}
	return shown
}
