// Package config owns the daemons' settings: the table of keys, reading them from a properties
// file, the environment and --set, and checking them against one another.
//
// A kind of tier or of provider keeps its keys in a file of its own here. That file defines a
// struct that implements extension, passes it to extend from an init function, and gives Settings
// a method that returns it through extensionOf.
package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tasktier/tasktier/routes"
	"github.com/tasktier/tasktier/tier"
)

// Daemon says whose settings to load.
type Daemon string

// The daemons.
const (
	Coordinator Daemon = "coordinator"
	TierMaster  Daemon = "tier master"
)

// Settings is a daemon's settings, checked, with every default filled in. Paths are absolute.
type Settings struct {
	Name    string
	DataDir string
	HTTP    HTTP
	Gossip  Gossip
	Auth    Auth
	TLS     TLS
	// Replicas is empty, or has the URLs of all replicas with HTTP.Advertise among them.
	Replicas []string
	History  tier.History
	Log      Log

	// Tier, Node, Deadhand and Pool are a tier master's. A coordinator has only Tier.Kind, which
	// is tier.Coordinator.
	Tier     Tier
	Node     Node
	Deadhand Deadhand
	Pool     Pool

	// Tiers, Routes and Sharing are a coordinator's.
	Tiers   map[string]Target
	Routes  routes.Table
	Sharing Sharing

	// Warnings are doubts that do not stop the daemon. It should log them.
	Warnings []string

	daemon     Daemon
	sections   []section
	extensions []extension
	// origins says where each key that was given was given, and secretFiles where a secret was read.
	origins     map[string]string
	secretFiles map[string]string
}

// extension is the settings of one kind of tier or of provider.
type extension interface {
	// section binds the keys to the receiver's fields.
	section(s *Settings) section
}

var extensionMakers []func() extension

// extend adds a section to the table. Only init functions may call it.
func extend(empty func() extension) { extensionMakers = append(extensionMakers, empty) }

// extensionOf returns the extension of type T, which must have been passed to extend.
func extensionOf[T extension](s *Settings) T {
	i := slices.IndexFunc(s.extensions, func(e extension) bool { _, is := e.(T); return is })
	return s.extensions[i].(T)
}

func newSettings(daemon Daemon) *Settings {
	s := &Settings{daemon: daemon, origins: map[string]string{}, secretFiles: map[string]string{}}
	if daemon == Coordinator {
		s.Tier.Kind = tier.Coordinator
	}
	s.sections = []section{
		s.daemonSection(), s.securitySection(), s.tiersSection(), s.routesSection(), s.teamsSection(),
		s.tierSection(), s.branchSection(), s.nodeSection(), s.poolSection(),
	}
	for _, empty := range extensionMakers {
		e := empty()
		s.extensions = append(s.extensions, e)
		s.sections = append(s.sections, e.section(s))
	}
	return s
}

func (s *Settings) knows(sec section) bool { return sec.only == "" || sec.only == s.daemon }

func (s *Settings) uses(sec section) bool { return s.knows(sec) && sec.active() }

// given reports whether the user set the key, as opposed to its having a default.
func (s *Settings) given(key string) bool { return s.origins[key] != "" }

// fault is an error about a key, which says where that was set.
func (s *Settings) fault(key, format string, args ...any) error {
	err := fmt.Errorf("%s: %s", printable(key), fmt.Sprintf(format, args...))
	if s.given(key) {
		return fmt.Errorf("%s: %w", s.origins[key], err)
	}
	return err
}

// memberFault is an error about a route, tier or user as a whole, placed at one of its keys.
func (s *Settings) memberFault(prefix, format string, args ...any) error {
	first := ""
	for key := range s.origins {
		if strings.HasPrefix(key, prefix+".") {
			first = min(cmp.Or(first, key), key)
		}
	}
	return s.fault(first, format, args...)
}

func (s *Settings) warn(format string, args ...any) {
	s.Warnings = append(s.Warnings, fmt.Sprintf(format, args...))
}

// Effective returns the settings in force as a properties file, with no secret in it.
func (s *Settings) Effective() string {
	var out strings.Builder
	for _, section := range s.sections {
		if !s.uses(section) {
			continue
		}
		for _, k := range section.keys {
			for _, v := range k.values() {
				switch name := k.with(v.names); {
				case v.text == "":
				case s.secretFiles[name] != "":
					out.WriteString(Line(name+"_file", s.secretFiles[name]))
				case k.secret:
					fmt.Fprintf(&out, "# %s is set, and is not shown\n", name)
				default:
					out.WriteString(Line(name, v.text))
				}
			}
		}
	}
	return out.String()
}
