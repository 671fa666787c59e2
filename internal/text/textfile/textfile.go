// Package textfile owns reading text as editors save it: in any of the usual encodings, with any
// line ending.
package textfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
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
	if order := utf16Order(data); order != nil {
		if len(data)%2 != 0 {
			return "", errors.New("it starts as UTF-16 but ends in half a character; save it as UTF-8")
		}
		units := make([]uint16, len(data)/2)
		for i := range units {
			units[i] = order.Uint16(data[2*i:])
		}
		return string(utf16.Decode(units)), nil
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
func utf16Order(data []byte) binary.ByteOrder {
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}):
		return binary.LittleEndian
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}):
		return binary.BigEndian
	case len(data) < 4:
		return nil
	case data[0] != 0 && data[1] == 0 && data[2] != 0 && data[3] == 0:
		return binary.LittleEndian
	case data[0] == 0 && data[1] != 0 && data[2] == 0 && data[3] != 0:
		return binary.BigEndian
	}
	return nil
}
