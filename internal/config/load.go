package config

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/viper"

	"github.com/tasktier/tasktier/internal/text/spelling"
)

// Sources is where settings come from, from the lowest precedence to the highest.
type Sources struct {
	// File is a properties file, or "".
	File string
	// Environ is as os.Environ returns it.
	Environ []string
	// Sets has each --set, as key=value.
	Sets []string
}

// Load reads and checks a daemon's settings, and the token files that they name. Its error has
// a line for each fault, naming the key and where it was set, and never shows a secret.
func Load(daemon Daemon, from Sources) (*Settings, error) {
	l := newLoader(daemon, from.File)
	s := l.settings
	entries, err := l.merge(from)
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		l.apply(e)
	}
	l.applyDefaults(entries)
	if err := errors.Join(l.faults...); err != nil {
		return nil, err
	}
	for _, section := range s.sections {
		if section.check != nil && s.uses(section) {
			l.faults = append(l.faults, section.check())
		}
	}
	if err := errors.Join(l.faults...); err != nil {
		return nil, err
	}
	for _, e := range entries {
		if !e.section.active() {
			s.warn("%s: %s: has no effect with this tier.kind and pool.provider", e.origin, e.written)
		}
	}
	return s, nil
}

// entry is one setting as the user gave it.
type entry struct {
	key     *key
	section *section
	names   []string
	// file is set for the _file twin of a secret.
	file bool
	// written is the key as it was spelt, and origin is where.
	written, origin string
	text            string
	order           int
}

type loader struct {
	settings *Settings
	file     string
	// spellings has the case in which each name of a tier, route, user or resource was written.
	spellings map[string]string
	// labels has the labels that the file and --set give to each key.
	labels map[string][]string
	added  int
	faults []error
}

func newLoader(daemon Daemon, file string) *loader {
	return &loader{settings: newSettings(daemon), file: file, spellings: map[string]string{}, labels: map[string][]string{}}
}

// merge lays the sources over one another, and returns the entries that win in the order given.
// A key with an empty value is left at its default.
func (l *loader) merge(from Sources) ([]entry, error) {
	v := viper.NewWithOptions(viper.KeyDelimiter("\x00"), viper.WithDecoderRegistry(l))
	if from.File != "" {
		data, err := os.ReadFile(from.File)
		if err != nil {
			return nil, fmt.Errorf("cannot read the settings: %w", err)
		}
		v.SetConfigType("properties")
		if err := v.ReadConfig(bytes.NewReader(data)); err != nil {
			return nil, errors.Unwrap(err)
		}
	}
	sets := l.readSets(from.Sets)
	for _, layer := range []map[string]any{l.readEnviron(from.Environ), sets} {
		for slot, e := range layer {
			v.Set(slot, e)
		}
	}
	var entries []entry
	for _, slot := range v.AllKeys() {
		if e, ok := v.Get(slot).(entry); ok && e.text != "" {
			entries = append(entries, e)
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return a.order - b.order })
	return entries, nil
}

// Decoder implements viper.DecoderRegistry.
func (l *loader) Decoder(string) (viper.Decoder, error) { return l, nil }

// Decode implements viper.Decoder, for properties files.
func (l *loader) Decode(data []byte, layer map[string]any) error {
	properties, err := parseProperties(l.file, data)
	for _, p := range properties {
		l.addProperty(layer, entry{written: p.key, text: p.value, origin: fmt.Sprintf("%s:%d", l.file, p.line)})
	}
	return err
}

// readSets lets a later --set of a key replace an earlier one, as flags do.
func (l *loader) readSets(sets []string) map[string]any {
	layer := map[string]any{}
	for i, set := range sets {
		written, text, found := strings.Cut(set, "=")
		if !found {
			l.faults = append(l.faults, fmt.Errorf("--set number %d has no =; write --set key=value", i+1))
			continue
		}
		single := map[string]any{}
		l.addProperty(single, entry{written: strings.TrimSpace(written), text: strings.TrimSpace(text), origin: "--set"})
		maps.Copy(layer, single)
	}
	return layer
}

func (l *loader) addProperty(layer map[string]any, e entry) {
	switch {
	case !l.identify(&e, e.written, "."):
		l.refuseUnknown(e)
	case !l.settings.knows(*e.section):
		l.refuse(e, fmt.Errorf("is a setting of a %s, and this is a %s", e.section.only, l.settings.daemon))
	default:
		asWritten := e.written == e.key.with(e.names) || e.written == e.key.with(e.names)+"_file"
		for i, p := range e.key.placeholders() {
			if keepsCase(p) {
				l.labels[e.key.name] = append(l.labels[e.key.name], e.names[i])
				continue
			}
			lower := strings.ToLower(e.names[i])
			if id := e.key.family() + lower; asWritten && l.spellings[id] == "" {
				l.spellings[id] = e.names[i]
			}
			e.names[i] = lower
		}
		l.add(layer, e)
	}
}

// identify finds the key that written names. Where several fit, as routes.R.match.LABEL and
// routes.R.tiers both fit routes.a.match.tiers, the one that leaves its first name shortest wins.
func (l *loader) identify(e *entry, written, separator string) bool {
	for i := range l.settings.sections {
		section := &l.settings.sections[i]
		for j := range section.keys {
			names, file, ok := section.keys[j].match(written, separator)
			if ok && (e.key == nil || firstLength(names) < firstLength(e.names)) {
				e.key, e.section, e.names, e.file = &section.keys[j], section, names, file
			}
		}
	}
	return e.key != nil
}

func firstLength(names []string) int {
	if len(names) == 0 {
		return 0
	}
	return len(names[0])
}

// add gives a secret and its _file twin one slot, so that either overrides the other. Slots are
// in hex because viper folds the case of its keys, and labels must keep theirs.
func (l *loader) add(layer map[string]any, e entry) {
	slot := fmt.Sprintf("%x", e.key.with(e.names))
	if earlier, taken := layer[slot].(entry); taken {
		l.refuse(e, fmt.Errorf("is set twice; %s has %s too, so remove one", earlier.origin, earlier.written))
		return
	}
	l.added++
	e.order = l.added
	layer[slot] = e
}

func (l *loader) refuse(e entry, err error) {
	if habit := foreignHabit(e.text); habit != "" && e.key != nil {
		err = fmt.Errorf("%w (%s)", err, habit)
	}
	l.faults = append(l.faults, fmt.Errorf("%s: %s: %w", e.origin, printable(e.written), err))
}

// foreignHabit names something in a value that other formats would drop, and this one keeps.
func foreignHabit(text string) string {
	switch {
	case len(text) > 1 && (text[0] == '"' || text[0] == '\'') && strings.IndexByte(text[1:], text[0]) == len(text)-2:
		return "quotes are part of a value, so leave them out"
	case strings.Contains(text, " #"):
		return "a comment needs a line of its own"
	}
	return ""
}

func printable(text string) string {
	quoted := fmt.Sprintf("%.200q", text)
	return quoted[1 : len(quoted)-1]
}

func (l *loader) refuseUnknown(e entry) {
	switch meant := spelling.Closest(e.written, l.likenesses(e.written)); {
	case meant != "":
		l.refuse(e, fmt.Errorf("is not a setting; did you mean %s?", printable(meant)))
	case strings.Trim(e.text, "=") == "" && !strings.Contains(e.written, "."):
		// This may be a token that slipped onto a line of its own, so it is not shown.
		l.faults = append(l.faults, fmt.Errorf("%s: is not a setting; write key = value, or start a comment with #", e.origin))
	default:
		l.refuse(e, errors.New("is not a setting; docs/settings.md lists them"))
	}
}

func (l *loader) likenesses(written string) (all []string) {
	for _, section := range l.settings.sections {
		for _, k := range section.keys {
			if l.settings.knows(section) {
				all = append(all, k.likeness(written), k.likeness(written)+k.twin())
			}
		}
	}
	return all
}

// spelt returns the entry's names in the case in which the user wrote them.
func (l *loader) spelt(e entry) []string {
	names := slices.Clone(e.names)
	for i, p := range e.key.placeholders() {
		if written := l.spellings[e.key.family()+names[i]]; written != "" && !keepsCase(p) {
			names[i] = written
		}
	}
	return names
}

func (l *loader) apply(e entry) {
	names, text := l.spelt(e), e.text
	l.settings.origins[e.key.with(names)] = e.origin
	if e.file {
		file, err := filePath.parse(text)
		var lines []string
		if err == nil {
			lines, err = ReadTokens(file)
		}
		if err != nil {
			l.refuse(e, err)
			return
		}
		l.settings.secretFiles[e.key.with(names)] = file
		text = strings.Join(lines, "\n")
	}
	if err := e.key.set(names, text); err != nil {
		l.refuse(e, err)
	} else if habit := foreignHabit(e.text); habit != "" {
		l.settings.warn("%s: %s: is taken whole, as written (%s)", e.origin, printable(e.written), habit)
	}
}

// applyDefaults covers each key with no placeholder, and each route, tier or user that was named.
func (l *loader) applyDefaults(entries []entry) {
	members := map[string][][]string{}
	for _, e := range entries {
		if len(e.names) > 0 {
			members[e.key.family()] = append(members[e.key.family()], l.spelt(e)[:1])
		}
	}
	for _, section := range l.settings.sections {
		for _, k := range section.keys {
			if !k.hasDefault() || !l.settings.knows(section) {
				continue
			}
			all := members[k.family()]
			if k.family() == k.name {
				all = [][]string{nil}
			}
			for _, names := range all {
				if !l.settings.given(k.with(names)) {
					l.faults = append(l.faults, k.set(names, k.fallback))
				}
			}
		}
	}
}
