package config

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// key is one row of the table of settings, bound to the variable that it fills.
//
// A part of its name in capitals stands for a name that the user picks. K and LABEL stand for
// labels and VAR for an environment variable: those are taken exactly as written. Any other
// stands for the name of a tier, route, user or resource, which is one name in any case.
type key struct {
	name string
	// fallback is the default. In parentheses it only describes one, which a check works out.
	fallback string
	doc      string
	secret   bool
	// set takes what the user wrote for each placeholder, and the value.
	set func(names []string, text string) error
	// values lists what is in force.
	values func() []value
}

type value struct {
	names []string
	text  string
}

// section is a group of keys, under one heading of the reference.
type section struct {
	title string
	// only, if set, is the one daemon that knows these keys.
	only Daemon
	// applies says whether the keys have any effect, given the other settings. Nil is always.
	applies func() bool
	keys    []key
	// check, if set, runs where the section applies, once every key has been read and earlier
	// sections have been checked. It fills in the defaults that depend on other keys, and makes
	// its errors with Settings.fault.
	check func() error
}

func (s section) active() bool { return s.applies == nil || s.applies() }

// one is a key with no placeholder.
func one[T any](name string, into *T, f format[T], fallback, doc string) key {
	return key{
		name: name, fallback: fallback, doc: doc, secret: f.secret,
		set: func(_ []string, text string) (err error) {
			*into, err = f.parse(text)
			return err
		},
		values: func() []value { return []value{{text: f.show(*into)}} },
	}
}

// each is a key with one placeholder, which fills a map.
func each[T any](name string, into *map[string]T, f format[T], doc string) key {
	return member(name, into, func(v *T) *T { return v }, f, "", doc)
}

// member is a key with one placeholder, which fills a field of each struct in a map.
func member[S, T any](name string, into *map[string]S, field func(*S) *T, f format[T], fallback, doc string) key {
	return key{
		name: name, fallback: fallback, doc: doc, secret: f.secret,
		set: func(names []string, text string) (err error) {
			if *into == nil {
				*into = map[string]S{}
			}
			s := (*into)[names[0]]
			*field(&s), err = f.parse(text)
			(*into)[names[0]] = s
			return err
		},
		values: func() (all []value) {
			for _, name := range slices.Sorted(maps.Keys(*into)) {
				s := (*into)[name]
				all = append(all, value{names: []string{name}, text: f.show(*field(&s))})
			}
			return all
		},
	}
}

var placeholder = regexp.MustCompile(`\b[A-Z]+\b`)

func keepsCase(placeholder string) bool {
	return placeholder == "K" || placeholder == "LABEL" || placeholder == "VAR"
}

func (k *key) placeholders() []string { return placeholder.FindAllString(k.name, -1) }

// family is what comes before the first placeholder, such as "routes.".
func (k *key) family() string { return placeholder.Split(k.name, 2)[0] }

// with returns the key's name with its placeholders filled in.
func (k *key) with(names []string) string {
	return placeholder.ReplaceAllStringFunc(k.name, func(string) string {
		name := names[0]
		names = names[1:]
		return name
	})
}

// match returns what stands for the placeholders in written, whose parts are joined by separator,
// and whether it is the _file twin of a secret.
func (k *key) match(written, separator string) (names []string, file, ok bool) {
	first, _, _ := strings.Cut(k.name, ".")
	if len(written) < len(first) || !strings.EqualFold(written[:len(first)], first) {
		return nil, false, false
	}
	fixed := placeholder.Split(k.name, -1)
	for i := range fixed {
		fixed[i] = regexp.QuoteMeta(strings.ReplaceAll(fixed[i], ".", separator))
	}
	pattern := strings.Join(fixed, "(.+?)")
	groups := regexp.MustCompile("(?is)^" + pattern + "(" + k.twin() + ")?$").FindStringSubmatch(written)
	if groups == nil {
		return nil, false, false
	}
	last := len(groups) - 1
	return groups[1:last], groups[last] != "", true
}

func (k *key) twin() string {
	if k.secret {
		return "_file"
	}
	return ""
}

// likeness fills the placeholders from the same places in written, for comparing the two.
func (k *key) likeness(written string) string {
	parts, theirs := strings.Split(k.name, "."), strings.Split(written, ".")
	for i, part := range parts {
		if placeholder.MatchString(part) && i < len(theirs) {
			parts[i] = cmp.Or(theirs[i], part)
		}
	}
	return strings.Join(parts, ".")
}

// hasDefault reports whether fallback is a value.
func (k *key) hasDefault() bool { return k.fallback != "" && k.fallback[0] != '(' }
