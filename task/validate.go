package task

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Bounds that keep sums of resources and priorities far from overflow.
const (
	maxMilliCPU = 1e9
	maxMemory   = 1 << 50
	maxUnits    = 1e12
	maxPriority = 1e9
	maxPorts    = 64
	maxLocks    = 1000
)

// maxArgBytes is the longest argument, or variable with its name, that Linux starts a program with.
const maxArgBytes = 128<<10 - 1

// CheckName returns a *FieldError unless name is 1 to 128 of A-Za-z0-9._-, starting with a letter
// or digit: the form of ids, and of the names of tiers and routes.
func CheckName(field, name string) error {
	valid := name != "" && len(name) <= 128
	for i, c := range []byte(name) {
		alphanumeric := c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c >= '0' && c <= '9'
		valid = valid && (alphanumeric || i > 0 && (c == '.' || c == '_' || c == '-'))
	}
	if !valid {
		return invalid(field, "%.140q must be 1 to 128 of A-Za-z0-9._-, starting with a letter or digit", name)
	}
	return nil
}

// Variable returns the form that a port's or resource's name takes in an environment variable.
func Variable(name string) string {
	return strings.NewReplacer("-", "_", ".", "_", "/", "_").Replace(strings.ToUpper(name))
}

// Validate returns a *FieldError for the first thing wrong with the spec.
func (s *Spec) Validate() error {
	if len(s.Command) == 0 || s.Command[0] == "" {
		return invalid("command", `must name a program, such as ["echo", "hello"]`)
	}
	return cmp.Or(
		checkOptionalName("id", s.ID),
		checkArgs("command", s.Command),
		checkEnv(s.Env),
		checkDir(s.Dir),
		checkText("image", s.Image),
		checkLabels("labels", s.Labels),
		s.Resources.validate(),
		s.checkNumbers(),
		checkOptionalName("route", s.Route),
		checkPorts(s.Ports),
		s.Notify.validate(),
		s.Placement.validate(),
		s.checkLocks(),
		checkAfter(s.ID, s.After),
		s.checkStdin(),
		s.checkFiles(),
		s.checkSize(),
	)
}

func checkOptionalName(field, name string) error {
	if name == "" {
		return nil
	}
	return CheckName(field, name)
}

func checkText(field, text string) error {
	switch {
	case strings.IndexByte(text, 0) >= 0:
		return invalid(field, "contains a NUL byte")
	case !utf8.ValidString(text):
		return invalid(field, "is not valid UTF-8")
	}
	return nil
}

func checkTexts(field string, texts []string) error {
	for i, text := range texts {
		if checkText(field, text) != nil {
			return checkText(fmt.Sprintf("%s[%d]", field, i), text)
		}
	}
	return nil
}

func checkArgs(field string, args []string) error {
	if i := slices.IndexFunc(args, func(arg string) bool { return len(arg) > maxArgBytes }); i >= 0 {
		return tooLongToStart(fmt.Sprintf("%s[%d]", field, i), len(args[i]))
	}
	return checkTexts(field, args)
}

func tooLongToStart(field string, size int) error {
	return invalid(field, "is %d bytes, and Linux starts no program with an argument or variable of 128KiB or more; put such data in a file", size)
}

func checkDir(dir string) error {
	switch {
	case strings.HasPrefix(dir, "~") || strings.HasPrefix(dir, "$"):
		return invalid("dir", "%.140q is not expanded, since no shell reads it; give the whole path", dir)
	case strings.HasPrefix(path.Clean(dir)+"/", "../"):
		return invalid("dir", "%.140q leads out of TASK_DIR, which a relative path is below; give the whole path", dir)
	}
	return checkText("dir", dir)
}

func checkLabels(field string, labels map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if key == "" {
			return invalid(field, "has an empty name")
		}
		if err := cmp.Or(checkText(field, key), checkText(field+"."+key, labels[key])); err != nil {
			return err
		}
	}
	return nil
}

func checkEnv(env map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if strings.Contains(name, "=") {
			return invalid("env", "the name %q contains =", name)
		}
		if size := len(name) + len("=") + len(env[name]); size > maxArgBytes {
			return tooLongToStart(fmt.Sprintf("env.%.140s", name), size)
		}
	}
	return checkLabels("env", env)
}

func (r Request) validate() error {
	switch {
	case r.MilliCPU < 0 || r.MilliCPU > maxMilliCPU:
		return invalid("resources.cpu", "must be from 0.001 to 1000000 cores")
	case r.Memory < 0 || r.Memory > maxMemory:
		return invalid("resources.memory", "must be from 0 to 1PiB")
	}
	for _, name := range slices.Sorted(maps.Keys(r.Named)) {
		field := "resources." + name
		if lower := strings.ToLower(name); lower == "cpu" || lower == "memory" {
			return invalid(field, "is not a named resource; did you mean %q?", lower)
		}
		if CheckName(field, strings.ReplaceAll(name, "/", ".")) != nil {
			return invalid("resources", "the name %.140q must be 1 to 128 of A-Za-z0-9._/-", name)
		}
		if n := r.Named[name]; n < 0 || n > maxUnits {
			return invalid(field, "must be from 0 to 1e12")
		}
	}
	return nil
}

func (s *Spec) checkNumbers() error {
	switch {
	case s.Timeout < 0:
		return invalid("timeout", "is negative")
	case s.Grace() < 0:
		return invalid("kill_grace", "is negative")
	case s.Retries < 0:
		return invalid("retries", "is negative")
	case s.Priority != nil && (*s.Priority > maxPriority || *s.Priority < -maxPriority):
		return invalid("priority", "must be from -1000000000 to 1000000000")
	}
	return nil
}

func checkPorts(ports []string) error {
	if len(ports) > maxPorts {
		return invalid("ports", "has %d names; the limit is %d", len(ports), maxPorts)
	}
	for i, name := range ports {
		field := fmt.Sprintf("ports[%d]", i)
		if err := CheckName(field, name); err != nil {
			return err
		}
		if slices.ContainsFunc(ports[:i], func(other string) bool { return Variable(other) == Variable(name) }) {
			return invalid(field, "gives TASK_PORT_%s a second time", Variable(name))
		}
	}
	return nil
}

func (n *Notify) validate() error {
	if n == nil {
		return nil
	}
	u, err := url.Parse(n.URL)
	switch {
	case err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "":
		return invalid("notify.url", "must be an http or https URL")
	case u.User != nil:
		return invalid("notify.url", "is shown to other users, so it must hold no password; use notify.token")
	case strings.ContainsFunc(n.Token, unicode.IsControl):
		return invalid("notify.token", "contains a control character")
	}
	return nil
}

func (p *Placement) validate() error {
	switch {
	case p == nil:
		return nil
	case p.Strategy != "" && p.Strategy != Spread && p.Strategy != Pack:
		return invalid("placement.strategy", "%q is neither spread nor pack", p.Strategy)
	case p.MaxPer < 0:
		return invalid("placement.max_per", "is negative")
	case p.Group == "" && (p.Apart != "" || p.MaxPer != 0):
		return invalid("placement.group", "is needed with apart and max_per")
	}
	return cmp.Or(
		checkText("placement.node", p.Node),
		checkText("placement.key", p.Key),
		checkText("placement.group", p.Group),
		checkOptionalName("placement.apart", p.Apart),
		checkLabels("placement.require", p.Require),
	)
}

func (s *Spec) checkLocks() error {
	if len(s.Locks) > maxLocks {
		return invalid("locks", "has %d locks; the limit is %d", len(s.Locks), maxLocks)
	}
	for i, lock := range s.Locks {
		field := fmt.Sprintf("locks[%d]", i)
		if lock.Name == "" {
			return invalid(field+".name", "is required")
		}
		if _, _, err := lock.Span(); err != nil {
			return invalid(field+".interval", "%v", err)
		}
		if err := checkText(field+".name", lock.Name); err != nil {
			return err
		}
	}
	return checkText("lock_group", s.LockGroup)
}

func (s *Spec) checkSize() error { return checkEncodedSize("spec", s) }

// checkEncodedSize measures value as JSON, less the escapes that only HTML needs.
func checkEncodedSize[T Spec | Partition](field string, value *T) error {
	var size byteCounter
	encoder := json.NewEncoder(&size)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return invalid(field, "%v", err)
	}
	if size > MaxSpecBytes {
		return invalid(field, "is %d bytes; the limit is 256KiB, so keep the command and env short and put data in files", size)
	}
	return nil
}

type byteCounter int

func (c *byteCounter) Write(p []byte) (int, error) {
	*c += byteCounter(len(p))
	return len(p), nil
}
