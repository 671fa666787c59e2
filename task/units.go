package task

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Duration is a time.Duration that is written as text, such as "500ms" or "2h".
type Duration time.Duration

// String leaves out units that are zero: "1h", not "1h0m0s".
func (d Duration) String() string {
	s := time.Duration(d).String()
	if strings.HasSuffix(s, "m0s") {
		s = strings.TrimSuffix(s, "0s")
	}
	if strings.HasSuffix(s, "h0m") {
		s = strings.TrimSuffix(s, "0m")
	}
	return s
}

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText reads what time.ParseDuration does, in any case and with spaces, and also days of 24
// hours and weeks, as in "1w2d12h". It refuses a negative duration, and one with no unit.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err != nil {
		parsed, err = time.ParseDuration(inHours(strings.ToLower(strings.Join(strings.Fields(string(text)), ""))))
	}
	if err != nil {
		return fmt.Errorf("%q is not a duration; write it with a unit, such as 500ms, 30s, 2h or 1d", text)
	}
	if parsed < 0 {
		return fmt.Errorf("%q is negative", text)
	}
	*d = Duration(parsed)
	return nil
}

var daysOrWeeks = regexp.MustCompile(`[0-9.]+[dw]`)

// inHours rewrites the days and weeks of a duration.
func inHours(text string) string {
	return daysOrWeeks.ReplaceAllStringFunc(text, func(part string) string {
		n, err := strconv.ParseFloat(part[:len(part)-1], 64)
		if err != nil {
			return part
		}
		if strings.HasSuffix(part, "w") {
			n *= 7
		}
		return strconv.FormatFloat(n*24, 'f', 13, 64) + "h"
	})
}

// Size is a number of bytes. JSON may give it as a number or as text; it is written as a number.
type Size int64

const sizeLetters = "kmgtp"

// ParseSize reads sizes such as "4096", "512MiB", "2GB" and "1.5 GiB", in any case. KB, MB and so
// on are decimal. KiB, Ki and a bare letter, as in "512m", are binary.
func ParseSize(text string) (Size, error) {
	lower := strings.ToLower(strings.TrimSpace(text))
	number := strings.TrimRight(lower, "abcdefghijklmnopqrstuvwxyz")
	scale, known := sizeUnit(lower[len(number):])
	number = strings.TrimSpace(number)
	if n, err := strconv.ParseInt(number, 10, 64); err == nil && n >= 0 && scale == 1 {
		return Size(n), nil
	}
	n, err := strconv.ParseFloat(number, 64)
	switch {
	case err != nil || !known || (scale == 1 && n != math.Trunc(n)):
		return 0, fmt.Errorf("%q is not a size; write a whole number of bytes, or such as 512MiB or 2GB", text)
	case n < 0:
		return 0, fmt.Errorf("%q is negative", text)
	case n*scale >= math.MaxInt64:
		return 0, fmt.Errorf("%q is too large", text)
	}
	return Size(math.Round(n * scale)), nil
}

func sizeUnit(unit string) (scale float64, known bool) {
	if unit == "" || unit == "b" {
		return 1, true
	}
	power := float64(strings.IndexByte(sizeLetters, unit[0]) + 1)
	switch suffix := unit[1:]; {
	case power == 0:
		return 0, false
	case suffix == "b":
		return math.Pow(1000, power), true
	case suffix == "" || suffix == "i" || suffix == "ib":
		return math.Pow(1024, power), true
	}
	return 0, false
}

// String is for people: it rounds to two decimals of the largest binary unit that fits.
func (s Size) String() string {
	n, unit := float64(s), "B"
	for _, letter := range strings.ToUpper(sizeLetters) {
		if n < 1024 {
			break
		}
		n, unit = n/1024, string(letter)+"iB"
	}
	return strconv.FormatFloat(math.Round(n*100)/100, 'f', -1, 64) + unit
}

// UnmarshalJSON takes a number of bytes, or text as ParseSize does.
func (s *Size) UnmarshalJSON(data []byte) (err error) {
	if string(data) != "null" {
		*s, err = ParseSize(strings.Trim(string(data), `"`))
	}
	return err
}
