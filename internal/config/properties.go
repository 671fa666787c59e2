package config

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/tasktier/tasktier/internal/text/textfile"
)

const blanks = " \t\f\u00a0"

// property is one key and value of a file, and the line on which it starts.
type property struct {
	key, value string
	line       int
}

// parseProperties reads Java's properties format, except that it drops trailing spaces.
func parseProperties(file string, data []byte) ([]property, error) {
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	var properties []property
	lines := strings.Split(text, "\n")
	for i := 0; i < len(lines); i++ {
		first, line := i+1, trimLine(lines[i])
		if line == "" || line[0] == '#' || line[0] == '!' {
			continue
		}
		var whole strings.Builder
		for endsInEscape(line) {
			whole.WriteString(line[:len(line)-1])
			if line = ""; i+1 < len(lines) {
				i++
				line = trimLine(lines[i])
			}
		}
		whole.WriteString(line)
		rawKey, rawValue := splitProperty(trimLine(whole.String()))
		key, keyErr := unescape(rawKey)
		value, valueErr := unescape(rawValue)
		if keyErr != nil || valueErr != nil {
			return nil, fmt.Errorf("%s:%d: %s: %w", file, first, rawKey, errBadEscape)
		}
		properties = append(properties, property{key: key, value: value, line: first})
	}
	return properties, nil
}

// trimLine treats a backslash before trailing spaces as the continuation that it looks like. A
// value that must end in a space writes it as \u0020.
func trimLine(line string) string { return strings.Trim(line, blanks) }

func endsInEscape(line string) bool {
	return (len(line)-len(strings.TrimRight(line, `\`)))%2 == 1
}

func splitProperty(line string) (key, value string) {
	escaped := false
	for i, c := range line {
		if !escaped && strings.ContainsRune("=:"+blanks, c) {
			value = strings.TrimLeft(line[i:], blanks)
			if value != "" && (value[0] == '=' || value[0] == ':') {
				value = strings.TrimLeft(value[1:], blanks)
			}
			return line[:i], value
		}
		escaped = !escaped && c == '\\'
	}
	return line, ""
}

var errBadEscape = errors.New(`\u must be followed by the four hex digits of a character; write a backslash itself as \\`)

func unescape(text string) (string, error) {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, `\`)
		out.WriteString(before)
		if !found || after == "" {
			return out.String(), nil
		}
		c, size := utf8.DecodeRuneInString(after)
		text = after[size:]
		if i := strings.IndexRune("tnrf", c); i >= 0 {
			c = rune("\t\n\r\f"[i])
		} else if c == 'u' {
			if c, text = cutUnicode(text); c == 0 {
				return "", errBadEscape
			}
		}
		out.WriteRune(c)
	}
}

// cutUnicode reads what follows \u, which may be half of a surrogate pair. It gives 0 if that is
// no character.
func cutUnicode(text string) (c rune, rest string) {
	c, rest = cutHex(text)
	if !utf16.IsSurrogate(c) {
		return c, rest
	}
	rest, paired := strings.CutPrefix(rest, `\u`)
	low, rest := cutHex(rest)
	if c = utf16.DecodeRune(c, low); !paired || c == utf8.RuneError {
		return 0, ""
	}
	return c, rest
}

func cutHex(text string) (c rune, rest string) {
	if len(text) < 4 {
		return 0, ""
	}
	n, err := strconv.ParseUint(text[:4], 16, 16)
	if err != nil {
		return 0, ""
	}
	return rune(n), text[4:]
}

var escapes = strings.NewReplacer(`\`, `\\`, "\t", `\t`, "\n", `\n`, "\r", `\r`, "\f", `\f`, "\u00a0", `\u00a0`, "\ufeff", `\ufeff`)

// Line returns the line of a properties file that gives key exactly this value.
func Line(key, value string) string {
	key = strings.NewReplacer(" ", `\u0020`, "=", `\=`, ":", `\:`, "#", `\#`, "!", `\!`).Replace(escapes.Replace(key))
	value = escapes.Replace(value)
	if rest, cut := strings.CutPrefix(value, " "); cut {
		value = `\u0020` + rest
	}
	if rest, cut := strings.CutSuffix(value, " "); cut {
		value = rest + `\u0020`
	}
	return key + " = " + value + "\n"
}
