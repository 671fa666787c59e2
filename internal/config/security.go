package config

import (
	"errors"
	"maps"
	"net"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
)

// Auth is who may call a daemon.
type Auth struct {
	// Tokens are those of the user admin: the first is sent and all are accepted. If there are
	// none, the daemon generates one into its data directory.
	Tokens []string
	Users  map[string]User
}

// User is one caller other than admin.
type User struct {
	Tokens []string
	// Role is "read", "submit" or "admin".
	Role        string
	MaxPriority *int
	// Team is empty if the user is a team of its own.
	Team string
}

// TLS names a daemon's certificate, and the authority by which it checks its peers'.
type TLS struct {
	CertFile, KeyFile, CAFile string
	Disabled                  bool
}

// Enabled reports whether the daemon serves TLS.
func (t TLS) Enabled() bool { return t.CertFile != "" && !t.Disabled }

func (s *Settings) securitySection() section {
	users := &s.Auth.Users
	check := func() error { return errors.Join(s.checkToken(), s.checkUsers(), s.checkTLS()) }
	return section{title: "Security", check: check, keys: []key{
		one("auth.token", &s.Auth.Tokens, tokens, "(generated into the data directory)",
			"The secret of a tree or coordinator: the user `admin`, and the source of the gossip key. It must be set with `replicas` or `tier.parent`."),
		member("auth.users.U.token", users, func(u *User) *[]string { return &u.Tokens }, tokens, "(required)", "The token of user U."),
		member("auth.users.U.role", users, func(u *User) *string { return &u.Role }, oneOf("read", "submit", "admin"), "submit",
			"`read`, `submit` (may end only its own tasks) or `admin`."),
		member("auth.users.U.max_priority", users, func(u *User) **int { return &u.MaxPriority }, optional(priority), "(no limit)",
			"The highest priority that U may give a task."),
		one("tls.cert_file", &s.TLS.CertFile, filePath, "", "This daemon's certificate, in PEM. An address that is not loopback needs it, or `tls.disabled`."),
		one("tls.key_file", &s.TLS.KeyFile, filePath, "", "The certificate's private key, in PEM."),
		one("tls.ca_file", &s.TLS.CAFile, filePath, "(the system's authorities)", "Who signed the certificates of the daemons that this one calls."),
		one("tls.disabled", &s.TLS.Disabled, boolean, "false", "Serve plain HTTP on any address. Tokens then cross the network in the clear."),
	}}
}

func (s *Settings) checkToken() error {
	for _, key := range []string{"replicas", "tier.parent"} {
		if s.given(key) && len(s.Auth.Tokens) == 0 {
			return s.fault(key, "needs auth.token or auth.token_file, with the same token as the daemons that it names")
		}
	}
	return nil
}

func (s *Settings) checkUsers() error {
	owners := map[string]string{}
	for _, token := range s.Auth.Tokens {
		owners[token] = "admin"
	}
	var faults []error
	for _, name := range slices.Sorted(maps.Keys(s.Auth.Users)) {
		prefix, user := "auth.users."+name, s.Auth.Users[name]
		switch err := checkWord(strings.ReplaceAll(name, "@", ".")); {
		case err != nil:
			faults = append(faults, s.memberFault(prefix, "the user's name %v", err))
		case strings.EqualFold(name, "admin"):
			faults = append(faults, s.memberFault(prefix, "admin is the holder of auth.token; give this user another name"))
		case len(user.Tokens) == 0:
			faults = append(faults, s.memberFault(prefix, "the user has no token; set %s.token or %[1]s.token_file", prefix))
		}
		for _, token := range user.Tokens {
			if owner, taken := owners[token]; taken && owner != name {
				faults = append(faults, s.fault(prefix+".token", "is also the token of %s; give each user its own", owner))
			}
			owners[token] = name
		}
	}
	return errors.Join(faults...)
}

func (s *Settings) checkTLS() error {
	s.warnOfPlainURLs("replicas", s.Replicas)
	host, _, _ := net.SplitHostPort(s.HTTP.Address)
	switch t := s.TLS; {
	case t.Disabled:
		return s.checkReadable("tls.ca_file", t.CAFile)
	case t.CertFile != "" && t.KeyFile == "":
		return s.fault("tls.cert_file", "needs tls.key_file too")
	case t.CertFile == "" && t.KeyFile != "":
		return s.fault("tls.key_file", "needs tls.cert_file too")
	case t.CertFile == "" && !isLoopback(host):
		return s.fault("http.address", "%s can be reached from other hosts, so set tls.cert_file and tls.key_file, or tls.disabled=true to send tokens in the clear", s.HTTP.Address)
	}
	return errors.Join(
		s.checkReadable("tls.cert_file", s.TLS.CertFile),
		s.checkReadable("tls.key_file", s.TLS.KeyFile),
		s.checkReadable("tls.ca_file", s.TLS.CAFile),
	)
}

// checkReadable passes a file that is not named.
func (s *Settings) checkReadable(key, file string) error {
	if file == "" {
		return nil
	}
	if _, err := os.ReadFile(file); err != nil {
		return s.fault(key, "%v", err)
	}
	return nil
}

func (s *Settings) warnOfPlainURLs(key string, urls []string) {
	for _, text := range urls {
		if u, err := url.Parse(text); err == nil && u.Scheme == "http" && !isLoopback(u.Hostname()) && !s.TLS.Disabled {
			s.warn("%v", s.fault(key, "the token goes to %s in the clear; use https, or set tls.disabled=true if that is meant", text))
		}
	}
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || (err == nil && ip.IsLoopback())
}
