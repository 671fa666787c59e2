package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/rivo/uniseg"

	"github.com/tasktier/tasktier/task"
)

// clean spells out whatever would move a terminal's cursor, or reorder the text around it.
func clean(text string) string {
	var out strings.Builder
	for _, c := range text {
		if unicode.In(c, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(c), "'"))
		} else {
			out.WriteRune(c)
		}
	}
	return out.String()
}

// cleanLines is clean for text that may have several lines.
func cleanLines(text string) string {
	lines := strings.Split(strings.TrimRight(text, "\n"), "\n")
	for i := range lines {
		lines[i] = clean(lines[i])
	}
	return strings.Join(lines, "\n")
}

// shorten cuts text to at most width columns.
func shorten(text string, width int) string {
	if uniseg.StringWidth(text) <= width {
		return text
	}
	used := 0
	for clusters := uniseg.NewGraphemes(text); clusters.Next(); {
		if used += clusters.Width(); used >= width {
			end, _ := clusters.Positions()
			return text[:end] + "…"
		}
	}
	return text
}

// table is rows of cells, printed in columns. It cleans every cell.
type table struct{ rows [][]string }

func newTable(header ...string) *table { return &table{rows: [][]string{header}} }

func (t *table) add(cells ...string) { t.rows = append(t.rows, cells) }

// field adds a name and its value, unless that is empty.
func (t *table) field(name, value string) {
	if value != "" {
		t.add(name, value)
	}
}

func (t *table) widths() (widths []int) {
	for _, row := range t.rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], uniseg.StringWidth(clean(cell)))
		}
	}
	return widths
}

func (t *table) lines() []string {
	widths := t.widths()
	lines := make([]string, len(t.rows))
	for r, row := range t.rows {
		var line strings.Builder
		for i, cell := range row {
			cell = clean(cell)
			line.WriteString(cell + strings.Repeat(" ", widths[i]-uniseg.StringWidth(cell)+2))
		}
		lines[r] = strings.TrimRight(line.String(), " ")
	}
	return lines
}

// print writes value as JSON if that was asked for, and otherwise the tables, a blank line apart.
func (a *app) print(value any, tables ...*table) error {
	if a.json {
		encoder := json.NewEncoder(a.screen.through(a.out))
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "  ")
		return encoder.Encode(value)
	}
	var blocks []string
	for _, t := range tables {
		if t != nil && len(t.rows) > 0 {
			blocks = append(blocks, strings.Join(t.lines(), "\n")+"\n")
		}
	}
	_, err := io.WriteString(a.screen.through(a.out), strings.Join(blocks, "\n"))
	return err
}

// sentence is a table of one cell.
func sentence(format string, args ...any) *table { return newTable(fmt.Sprintf(format, args...)) }

// orEmpty makes a list that is nil print as [] in JSON.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// shellWords writes arguments as one would type them.
func shellWords(args ...string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		if words[i] = arg; !plainWord.MatchString(arg) {
			words[i] = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}

// span rounds a duration to what a person cares about.
func span(d time.Duration) string {
	unit := time.Minute
	switch {
	case d < time.Second:
		unit = time.Millisecond
	case d < time.Hour:
		unit = time.Second
	}
	return task.Duration(max(d, 0).Round(unit)).String()
}

func age(since time.Time) string {
	if since.IsZero() {
		return ""
	}
	return span(time.Since(since).Truncate(time.Second))
}

func moment(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.DateTime) + " (" + age(t) + " ago)"
}

// took is how long something ran, or has been running.
func took(from, to time.Time) string {
	if from.IsZero() || to.IsZero() {
		return age(from)
	}
	return span(to.Sub(from))
}

func nonzero(n int) string {
	if n == 0 {
		return ""
	}
	return strconv.Itoa(n)
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// because joins a reason and its message.
func because(reason task.Reason, message string) string {
	if reason == "" || message == "" {
		return string(reason) + message
	}
	return string(reason) + ": " + message
}

// outcome reads like "FAIL (exit_code: exited with 3)".
func outcome(state task.State, reason task.Reason, message string) string {
	if why := because(reason, message); why != "" {
		return fmt.Sprintf("%s (%s)", state, why)
	}
	return string(state)
}
