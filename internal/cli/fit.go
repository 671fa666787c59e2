package cli

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/rivo/uniseg"
	"golang.org/x/term"
)

// narrowest is the width below which a column is not squeezed.
const narrowest = 10

// columnsOf returns the width of the terminal that w is, or else what COLUMNS says, or else 0.
func columnsOf(w io.Writer) int {
	if width, _, err := term.GetSize(terminal(w)); err == nil && width > 0 {
		return width
	}
	width, _ := strconv.Atoi(os.Getenv("COLUMNS"))
	return width
}

// printFitted is print, with the tables made to fit the terminal.
func (a *app) printFitted(value any, tables ...*table) error {
	for i, t := range tables {
		tables[i] = t.fitted(columnsOf(a.out))
	}
	return a.print(value, tables...)
}

// fitted narrows the widest columns until the table is within width. Their cells go on in the lines
// below, so no text is lost. A width of 0 is no limit.
func (t *table) fitted(width int) *table {
	if t == nil || len(t.rows) == 0 || width <= 0 {
		return t
	}
	widths := t.widths()
	excess := -2 - width
	for i := range widths {
		widths[i] = min(widths[i], width)
		excess += widths[i] + 2
	}
	for ; excess > 0 && slices.Max(widths) > narrowest; excess-- {
		widths[slices.Index(widths, slices.Max(widths))]--
	}
	out := &table{}
	for _, row := range t.rows {
		first := len(out.rows)
		for i, cell := range row {
			for n, part := range wrap(clean(cell), widths[i]) {
				if first+n == len(out.rows) {
					out.add(make([]string, len(row))...)
				}
				out.rows[first+n][i] = part
			}
		}
	}
	return out
}

// wrap breaks text into lines of at most width columns, after a space or a comma where it can.
func wrap(text string, width int) (lines []string) {
	start, used, pause, usedAtPause := 0, 0, 0, 0
	for clusters := uniseg.NewGraphemes(text); clusters.Next(); {
		from, to := clusters.Positions()
		for used > 0 && used+clusters.Width() > width && clusters.Str() != " " {
			if pause <= start {
				pause, usedAtPause = from, used
			}
			lines = append(lines, strings.TrimRight(text[start:pause], " "))
			start, used = pause, used-usedAtPause
		}
		if used += clusters.Width(); clusters.Str() == " " || clusters.Str() == "," {
			pause, usedAtPause = to, used
		}
	}
	return append(lines, strings.TrimRight(text[start:], " "))
}

// someOf lists the first few names, and counts the rest.
func someOf(names []string) string {
	const shown = 3
	if len(names) <= shown+1 {
		return strings.Join(names, ",")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ","), len(names)-shown)
}
