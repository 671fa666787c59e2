package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/tasktier/tasktier/internal/text/spelling"
	"github.com/tasktier/tasktier/task"
)

const environPrefix = "TASKTIER_"

// readEnviron passes over variables that name no key of this daemon. The environment is shared
// with tierctl and other daemons, and Kubernetes adds to it for a service called tasktier.
func (l *loader) readEnviron(environ []string) map[string]any {
	layer := map[string]any{}
	for _, pair := range slices.Sorted(slices.Values(environ)) {
		variable, text, _ := strings.Cut(pair, "=")
		written, ours := strings.CutPrefix(variable, environPrefix)
		e := entry{written: variable, text: strings.TrimSpace(text), origin: "the environment"}
		switch {
		case !ours || e.text == "":
		case !l.identify(&e, written, "_"):
			l.warnOfSlip(variable, written)
		case l.settings.knows(*e.section):
			for i, p := range e.key.placeholders() {
				e.names[i] = l.nameFromEnviron(e.key, p, e.names[i])
			}
			l.add(layer, e)
		}
	}
	return layer
}

// nameFromEnviron undoes what a variable's name does to a name in a key: AZ_A is az-a, if the
// other sources have that, and otherwise az_a.
func (l *loader) nameFromEnviron(k *key, placeholder, name string) string {
	if placeholder == "VAR" {
		return name
	}
	if keepsCase(placeholder) {
		if name != strings.ToUpper(name) {
			return name
		}
		for _, label := range l.labels[k.name] {
			if task.Variable(label) == name {
				return label
			}
		}
		return strings.ToLower(name)
	}
	for _, id := range slices.Sorted(maps.Keys(l.spellings)) {
		if known, ok := strings.CutPrefix(id, k.family()); ok && task.Variable(known) == task.Variable(name) {
			return known
		}
	}
	return strings.ToLower(name)
}

func (l *loader) warnOfSlip(variable, written string) {
	candidates := l.likenesses("")
	for i := range candidates {
		candidates[i] = task.Variable(candidates[i])
	}
	if meant := spelling.Closest(written, candidates); meant != "" {
		l.settings.warn("the environment: %s names no setting; did you mean %s?", printable(variable), environPrefix+meant)
	}
}
