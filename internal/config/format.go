package config

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tasktier/tasktier/internal/text/number"
	"github.com/tasktier/tasktier/internal/text/textfile"
	"github.com/tasktier/tasktier/task"
)

// format is how values of one type are written. Parse is never given empty text, and show returns
// it for a value that is not set.
type format[T any] struct {
	parse func(string) (T, error)
	show  func(T) string
	// secret values are never shown, and their keys have a twin that ends in _file.
	secret bool
}

// checked is text that parse may refuse or tidy.
func checked(parse func(string) (string, error)) format[string] {
	return format[string]{parse: parse, show: func(s string) string { return s }}
}

var (
	anyText = checked(func(s string) (string, error) { return s, nil })

	// word is the form of the names of tiers, routes and users.
	word = checked(func(s string) (string, error) { return s, checkWord(s) })

	// filePath is made absolute, because peons and providers run in other directories.
	filePath = checked(func(s string) (string, error) {
		if foreignHabit(s) != "" {
			return "", fmt.Errorf("%q is not a likely path", s)
		}
		if rest, fromHome := strings.CutPrefix(s, "~/"); fromHome {
			home, err := os.UserHomeDir()
			return filepath.Join(home, rest), err
		}
		return filepath.Abs(s)
	})

	hostPort = checked(func(s string) (string, error) {
		_, port, err := net.SplitHostPort(s)
		if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || strings.ContainsAny(s, "/ ") {
			return "", fmt.Errorf("%q is not a host and port, such as 127.0.0.1:7700", s)
		}
		return s, nil
	})

	// daemonURL has no path, so that two spellings of one daemon's URL compare equal.
	daemonURL = checked(func(s string) (string, error) {
		u, err := url.Parse(s)
		switch {
		case strings.Contains(s, "@"):
			return "", errors.New("a URL must hold no user or password; give a token instead")
		case err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" ||
			strings.Trim(u.Path, "/") != "" || u.RawQuery != "" || u.Fragment != "":
			return "", fmt.Errorf("%q is not a URL such as http://127.0.0.1:7701 or https://host:7701", s)
		}
		return u.Scheme + "://" + strings.ToLower(u.Host), nil
	})

	boolean = format[bool]{show: strconv.FormatBool, parse: func(s string) (bool, error) {
		switch strings.ToLower(s) {
		case "true", "yes", "on", "1":
			return true, nil
		case "false", "no", "off", "0":
			return false, nil
		}
		return false, fmt.Errorf("%q is neither true nor false", s)
	}}

	// duration may be zero; period may not.
	duration = format[time.Duration]{parse: parseDuration, show: func(d time.Duration) string { return task.Duration(d).String() }}
	period   = format[time.Duration]{show: duration.show, parse: func(s string) (time.Duration, error) {
		d, err := parseDuration(s)
		if err == nil && d == 0 {
			err = errors.New("must be more than zero")
		}
		return d, err
	}}

	// byteSize is more than zero.
	byteSize = format[int64]{show: showSize, parse: func(s string) (int64, error) {
		size, err := task.ParseSize(s)
		if err == nil && (size == 0 || size > 1<<50) {
			err = fmt.Errorf("%q must be more than zero and at most 1PiB", s)
		}
		return int64(size), err
	}}

	// cores is held in thousandths, and is more than zero.
	cores = format[int64]{parse: number.MilliCPU, show: func(milli int64) string {
		if milli == 0 {
			return ""
		}
		return strconv.FormatFloat(float64(milli)/1000, 'f', -1, 64)
	}}

	count    = integer[int](0, 1e9)
	units    = integer[int64](0, 1e12)
	priority = integer[int](-1e9, 1e9)

	// tokens holds one token, or the lines of a token file. The first is sent and all are accepted.
	tokens = format[[]string]{secret: true, parse: parseTokens, show: func(t []string) string { return strings.Join(t, "\n") }}
)

func checkWord(s string) error {
	if fault, ok := errors.AsType[*task.FieldError](task.CheckName("", s)); ok {
		return errors.New(fault.Message)
	}
	return nil
}

func parseDuration(s string) (time.Duration, error) {
	var d task.Duration
	err := d.UnmarshalText([]byte(s))
	return time.Duration(d), err
}

// showSize is exact, so that what --check prints can be read back.
func showSize(bytes int64) string {
	if bytes == 0 {
		return ""
	}
	text := task.Size(bytes).String()
	if back, err := task.ParseSize(text); err != nil || int64(back) != bytes {
		return strconv.FormatInt(bytes, 10)
	}
	return text
}

func parseTokens(s string) ([]string, error) {
	var all []string
	for line := range strings.Lines(s) {
		token := strings.TrimSpace(line)
		if strings.ContainsFunc(token, func(c rune) bool { return c <= ' ' || c > '~' }) {
			return nil, errors.New("a token must be printable ASCII with no space in it")
		}
		if token != "" {
			all = append(all, token)
		}
	}
	if all == nil {
		return nil, errors.New("holds no token")
	}
	return all, nil
}

// ReadTokens returns the tokens of a file, one a line. There is at least one.
func ReadTokens(file string) ([]string, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	all, err := parseTokens(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return all, nil
}

// integer is always decimal: 010 is ten.
func integer[T int | int64](least, most T) format[T] {
	return format[T]{
		show: func(n T) string { return strconv.FormatInt(int64(n), 10) },
		parse: func(s string) (T, error) {
			n, err := number.Whole(s)
			if err != nil || n < int64(least) || n > int64(most) {
				return 0, fmt.Errorf("%q is not a whole number from %d to %d", s, least, most)
			}
			return T(n), nil
		},
	}
}

// oneOf takes its choices in any case.
func oneOf[T ~string](choices ...T) format[T] {
	return format[T]{
		show: func(choice T) string { return string(choice) },
		parse: func(s string) (T, error) {
			if choice := T(strings.ToLower(s)); slices.Contains(choices, choice) {
				return choice, nil
			}
			return "", fmt.Errorf("%q is not one of %s", s, listOf(oneOf[T]()).show(choices))
		},
	}
}

// listOf separates its items by commas, and refuses one that is given twice.
func listOf[T comparable](item format[T]) format[[]T] {
	return format[[]T]{
		show: func(list []T) string {
			texts := make([]string, len(list))
			for i, value := range list {
				texts[i] = item.show(value)
			}
			return strings.Join(texts, ", ")
		},
		parse: func(s string) (list []T, err error) {
			for text := range strings.SplitSeq(s, ",") {
				if text = strings.TrimSpace(text); text == "" {
					continue
				}
				value, err := item.parse(text)
				if err != nil {
					return nil, err
				}
				if slices.Contains(list, value) {
					return nil, fmt.Errorf("%q is given twice", text)
				}
				list = append(list, value)
			}
			return list, nil
		},
	}
}

// optional tells a value that is not set from a zero.
func optional[T any](f format[T]) format[*T] {
	return format[*T]{
		parse: func(s string) (*T, error) {
			value, err := f.parse(s)
			return &value, err
		},
		show: func(value *T) string {
			if value == nil {
				return ""
			}
			return f.show(*value)
		},
	}
}
