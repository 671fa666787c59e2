// Package textfile owns reading text as editors save it: in any of the usual encodings, with any
// line ending.
package textfile

import (
	"bytes"
	"errors"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

var lineEndings = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Decode returns data as UTF-8, with no byte order mark and with "\n" ending its lines. It reads
// UTF-8 and UTF-16, and takes anything else for Windows-1252, which covers Latin-1.
func Decode(data []byte) (string, error) {
	text, err := toUTF8(data)
	if err != nil {
		return "", err
	}
	if strings.Contains(text, "\x00") {
		return "", errors.New("it holds a NUL byte, so it is not text; save it as UTF-8")
	}
	// Files that were joined with cat keep a mark at the start of each part.
	text = strings.ReplaceAll(lineEndings.Replace(text), "\n\ufeff", "\n")
	return strings.TrimPrefix(text, "\ufeff"), nil
}

func toUTF8(data []byte) (string, error) {
	if order, wide := utf16Order(data); wide {
		if len(data)%2 != 0 {
			return "", errors.New("it starts as UTF-16 but ends in half a character; save it as UTF-8")
		}
		return unicode.UTF16(order, unicode.IgnoreBOM).NewDecoder().String(string(data))
	}
	if utf8.Valid(data) {
		return string(data), nil
	}
	// Line by line, so that one stray byte in a comment does not garble the UTF-8 around it.
	var text strings.Builder
	for line := range bytes.Lines(bytes.TrimPrefix(data, []byte("\ufeff"))) {
		if utf8.Valid(line) {
			text.Write(line)
			continue
		}
		for _, b := range line {
			text.WriteRune(charmap.Windows1252.DecodeByte(b))
		}
	}
	return text.String(), nil
}

// utf16Order goes by the byte order mark or, with none, by the zero bytes of two ASCII characters.
func utf16Order(data []byte) (order unicode.Endianness, wide bool) {
	asciiAt := func(i int) bool {
		return len(data) >= 4 && data[i] != 0 && data[1-i] == 0 && data[2+i] != 0 && data[3-i] == 0
	}
	if bytes.HasPrefix(data, []byte{0xff, 0xfe}) || asciiAt(0) {
		return unicode.LittleEndian, true
	}
	return unicode.BigEndian, bytes.HasPrefix(data, []byte{0xfe, 0xff}) || asciiAt(1)
}

// MarkedUTF16 reports whether data starts with a byte order mark of UTF-16.
func MarkedUTF16(data []byte) bool {
	return bytes.HasPrefix(data, []byte{0xff, 0xfe}) || bytes.HasPrefix(data, []byte{0xfe, 0xff})
}

// Reencoded returns the numbers, from 1, of the lines that Decode takes for Windows-1252.
func Reencoded(data []byte) (numbers []int) {
	if _, wide := utf16Order(data); wide || utf8.Valid(data) {
		return nil
	}
	for i, line := range strings.Split(lineEndings.Replace(string(data)), "\n") {
		if !utf8.ValidString(line) {
			numbers = append(numbers, i+1)
		}
	}
	return numbers
}
