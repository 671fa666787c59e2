package cli

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/tasktier/tasktier/internal/text/textfile"
)

// mostWarnings is how many lines of one list are warned of by number.
const mostWarnings = 10

// line is one entry of the list that --each-line reads.
type line struct {
	number int
	text   string
}

// readLines reads the list of --each-line, and returns the name to give it in errors.
func (a *app) readLines(f arrayFlags) (name string, lines []line, err error) {
	name, data, err := a.readInput(f.eachLine)
	if err != nil {
		return name, nil, err
	}
	if f.null {
		lines, err = splitAtNUL(name, data)
		return name, lines, err
	}
	if lines, err = splitLines(name, data); err != nil {
		return name, nil, err
	}
	reencoded := textfile.Reencoded(data)
	for _, number := range reencoded[:min(len(reencoded), mostWarnings)] {
		a.screen.note("warning: %s:%d is not UTF-8, so it was read as Latin-1 and its task gets other bytes; if it names a file, rename that file", name, number)
	}
	if more := len(reencoded) - mostWarnings; more > 0 {
		a.screen.note("warning: the same holds for %s", plural(more, "later line"))
	}
	return name, lines, nil
}

// splitLines passes over blank lines, and keeps the spaces of any other: a file's name may end in one.
func splitLines(name string, data []byte) ([]line, error) {
	text, err := textfile.Decode(data)
	// Names of one letter with NUL between them are also valid UTF-16, but they have no line ending.
	if bytes.IndexByte(data, 0) >= 0 && !textfile.MarkedUTF16(data) && (err != nil || !strings.Contains(text, "\n")) {
		return nil, fmt.Errorf("%s holds NUL bytes; add -0 if they end its entries, as with find -print0, or else save it as UTF-8", name)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	var lines []line
	for i, text := range strings.Split(text, "\n") {
		if strings.TrimSpace(text) != "" {
			lines = append(lines, line{number: i + 1, text: text})
		}
	}
	return lines, nil
}

// splitAtNUL keeps every byte of every entry that is not empty.
func splitAtNUL(name string, data []byte) ([]line, error) {
	if bytes.IndexByte(data, 0) < 0 && bytes.HasSuffix(data, []byte("\n")) {
		return nil, fmt.Errorf("%s has lines and no NUL byte; leave out -0, or make it with find -print0", name)
	}
	var lines []line
	for i, text := range strings.Split(string(data), "\x00") {
		if !utf8.ValidString(text) {
			return nil, fmt.Errorf("%s: entry %d, %.200q, is not UTF-8, as a command must be; rename that file", name, i+1, text)
		}
		if text != "" {
			lines = append(lines, line{number: i + 1, text: text})
		}
	}
	return lines, nil
}
