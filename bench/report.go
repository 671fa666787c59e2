package main

import (
	"fmt"
	"io"
	"log"
	"math"
	"slices"
	"strconv"
)

// report is what a run has found.
type report struct {
	figures []figure
	// notes are details below the table.
	notes []string
	bars  []bar
}

type figure struct {
	measure, detail string
	value           float64
	unit            string
	goal            goal
}

// goal is a bound on a figure. With none, the figure is only reported.
type goal struct {
	bound float64
	upper bool
}

func atLeast(bound float64) goal { return goal{bound: bound} }
func atMost(bound float64) goal  { return goal{bound: bound, upper: true} }

func (g goal) met(value float64) bool {
	if g.upper {
		return value <= g.bound
	}
	return value >= g.bound
}

func (r *report) add(measure string, value float64, unit string, g goal, format string, args ...any) {
	f := figure{measure, fmt.Sprintf(format, args...), value, unit, g}
	log.Printf("  %s: %s%s (%s)", f.measure, number(f.value), f.unit, f.detail)
	r.figures = append(r.figures, f)
}

func (r *report) note(format string, args ...any) {
	r.notes = append(r.notes, fmt.Sprintf(format, args...))
}

// print writes Markdown. Only a run at full size is judged.
func (r *report) print(w io.Writer, judged bool) {
	fmt.Fprint(w, "\n| Measure | Figure | Goal | From |\n|---|---|---|---|\n")
	for _, f := range r.figures {
		verdict := ""
		if f.goal.bound != 0 {
			verdict = map[bool]string{false: "≥ ", true: "≤ "}[f.goal.upper] + strconv.FormatFloat(f.goal.bound, 'f', -1, 64) + f.unit
			if judged && !f.goal.met(f.value) {
				verdict += ", **missed**"
			}
		}
		fmt.Fprintf(w, "| %s | %s%s | %s | %s |\n", f.measure, number(f.value), f.unit, verdict, f.detail)
	}
	for _, note := range r.notes {
		fmt.Fprintf(w, "\n%s\n", note)
	}
}

// number gives three digits, or a whole number.
func number(x float64) string {
	if math.Abs(x) >= 100 {
		return count(int(math.Round(x)))
	}
	return strconv.FormatFloat(x, 'g', 3, 64)
}

func count(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", count(n/1000), n%1000)
}

// samples are measurements of one thing.
type samples []float64

func (s *samples) add(x float64) { *s = append(*s, x) }

func (s samples) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// p99 is by the nearest rank.
func (s samples) p99() float64 {
	return slices.Sorted(slices.Values(s))[(len(s)*99+99)/100-1]
}

// String gives the median and the range.
func (s samples) String() string {
	if len(s) == 1 {
		return number(s[0])
	}
	return fmt.Sprintf("%s (%s to %s)", number(s.median()), number(slices.Min(s)), number(slices.Max(s)))
}
