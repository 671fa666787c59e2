package config

import (
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
)

// HTTP is where a daemon serves.
type HTTP struct {
	Address string
	// Advertise is the URL that others use. It is empty only if Address has port 0: see Settings.URL.
	Advertise string
}

// Gossip is where a tier master gossips, as host:port. Port 0 is any free one.
type Gossip struct {
	// Address is for a branch's own pool, and ParentAddress for its parent's.
	Address       string
	ParentAddress string
}

// Log is how a daemon logs.
type Log struct {
	// Format is "text" or "json".
	Format string
	Level  slog.Level
}

var logLevel = format[slog.Level]{
	show: func(level slog.Level) string { return strings.ToLower(level.String()) },
	parse: func(s string) (level slog.Level, err error) {
		if s, err = oneOf("debug", "info", "warn", "error").parse(s); err == nil {
			err = level.UnmarshalText([]byte(s))
		}
		return level, err
	},
}

func (s *Settings) daemonSection() section {
	return section{title: "Every daemon", check: s.checkDaemon, keys: []key{
		one("name", &s.Name, word, "(the host name)", "This coordinator's or tier's name. Replicas must set it, and share it."),
		one("data.dir", &s.DataDir, filePath, "(required)", "Where state is kept. It is locked while in use."),
		one("http.address", &s.HTTP.Address, hostPort, "(`127.0.0.1:7700`; a tier master `127.0.0.1:7701`)", "Where to serve the API, links and Raft."),
		one("http.advertise", &s.HTTP.Advertise, daemonURL, "(from the address)", "The URL that others use to reach this daemon."),
		one("gossip.address", &s.Gossip.Address, hostPort, "(that host, a free port)", "Where a branch gossips with its children, on TCP and UDP."),
		one("gossip.parent_address", &s.Gossip.ParentAddress, hostPort, "(that host, a free port)", "Where a child gossips with its parent, on TCP and UDP."),
		one("replicas", &s.Replicas, listOf(daemonURL), "(this one alone)", "URLs of all replicas of a coordinator or branch, this one included. It only seeds the first start."),
		one("history.keep", &s.History.Keep, duration, "24h", "How long finished tasks, their logs and their directories are kept."),
		one("history.max", &s.History.Max, count, "100000", "How many finished tasks are kept."),
		one("log.format", &s.Log.Format, oneOf("text", "json"), "text", "`text` or `json`, on standard error."),
		one("log.level", &s.Log.Level, logLevel, "info", "`debug`, `info`, `warn` or `error`."),
	}}
}

func (s *Settings) checkDaemon() error {
	if !s.given("http.address") {
		s.HTTP.Address = "127.0.0.1:7701"
		if s.daemon == Coordinator {
			s.HTTP.Address = "127.0.0.1:7700"
		}
	}
	host, port, _ := net.SplitHostPort(s.HTTP.Address)
	if port != "0" {
		s.HTTP.Advertise = s.URL(port)
	}
	for _, address := range []*string{&s.Gossip.Address, &s.Gossip.ParentAddress} {
		if *address == "" && s.daemon == TierMaster {
			*address = net.JoinHostPort(host, "0")
		}
	}
	var noDataDir error
	if s.DataDir == "" {
		noDataDir = s.fault("data.dir", "is required; name a directory for this daemon alone, as in --set data.dir=/var/lib/tasktier/NAME")
	}
	return errors.Join(noDataDir, s.checkName(), s.checkReplicas())
}

// URL returns the URL that others use to reach this daemon, once it listens on port.
func (s *Settings) URL(port string) string {
	if s.HTTP.Advertise != "" {
		return s.HTTP.Advertise
	}
	host, _, _ := net.SplitHostPort(s.HTTP.Address)
	if ip, err := netip.ParseAddr(host); host == "" || (err == nil && ip.IsUnspecified()) {
		host = hostName()
	}
	scheme := "http://"
	if s.TLS.Enabled() {
		scheme = "https://"
	}
	return scheme + strings.ToLower(net.JoinHostPort(host, port))
}

func hostName() string {
	if name, err := os.Hostname(); err == nil && name != "" {
		return name
	}
	return "localhost"
}

func (s *Settings) checkName() error {
	if s.Name != "" {
		return nil
	}
	if len(s.Replicas) > 1 {
		return s.fault("replicas", "needs name to be set, to the same on every replica")
	}
	s.Name = hostName()
	if err := checkWord(s.Name); err != nil {
		return s.fault("name", "must be set, because the host name will not do: %v", err)
	}
	return nil
}

func (s *Settings) checkReplicas() error {
	switch {
	case len(s.Replicas) == 0:
		return nil
	case s.HTTP.Advertise == "":
		return s.fault("replicas", "needs a fixed port in http.address")
	case !slices.Contains(s.Replicas, s.HTTP.Advertise):
		return s.fault("replicas", "must include this replica, which is %s; add that, or set http.advertise to its URL in the list", s.HTTP.Advertise)
	}
	return nil
}
