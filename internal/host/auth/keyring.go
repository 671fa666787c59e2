// Package auth owns a daemon's secrets: who its tokens belong to, the certificate that it shows,
// and the authorities that it trusts. All of them can be replaced while it runs.
package auth

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/tasktier/tasktier/tier"
)

// Role is what a user may do. Each includes those before it.
type Role int

// The roles. Anyone needs no token.
const (
	Anyone Role = iota
	Read
	Submit
	Admin
)

var roleNames = [...]string{"anyone", "read", "submit", "admin"}

func (r Role) String() string { return roleNames[r] }

// ParseRole reads the name of a role that a user can have.
func ParseRole(name string) (Role, error) {
	for role := Read; role <= Admin; role++ {
		if name == role.String() {
			return role, nil
		}
	}
	return Anyone, fmt.Errorf("%q is not a role; use read, submit or admin", name)
}

// User is the holder of a token.
type User struct {
	Name string
	Role Role
	// Team is empty if the user is a team of its own.
	Team string
	// MaxPriority, if set, is the highest priority that the user may give a task.
	MaxPriority *int
}

// Caller returns the user as the cores know it.
func (u User) Caller() tier.Caller {
	return tier.Caller{Name: u.Name, Team: cmp.Or(u.Team, u.Name), Admin: u.Role == Admin, MaxPriority: u.MaxPriority}
}

// Equal reports whether u and o have the same name and rights.
func (u User) Equal(o User) bool {
	a, b := u.MaxPriority, o.MaxPriority
	return u.Name == o.Name && u.Team == o.Team && u.Role == o.Role && (a == b || a != nil && b != nil && *a == *b)
}

// Account is a user and the tokens that stand for it.
type Account struct {
	User
	Tokens []string
}

// Settings is everything that a Keyring holds.
type Settings struct {
	// Tokens are the tree's or coordinator's own, and stand for the user admin. The first is sent.
	Tokens   []string
	Accounts []Account
	TLS      TLS
}

// Keyring holds the secrets in force. Any goroutine may use it.
type Keyring struct {
	current atomic.Pointer[secrets]
}

type secrets struct {
	own         []string
	holders     []holder
	certificate *tls.Certificate
	// inside verifies other daemons, and outside gives what verifies servers that users name.
	inside  *x509.CertPool
	outside func() *x509.CertPool
}

type holder struct {
	digest [sha256.Size]byte
	user   User
}

// NewKeyring reads the files that the settings name.
func NewKeyring(settings Settings) (*Keyring, error) {
	loaded, err := load(settings)
	if err != nil {
		return nil, err
	}
	k := &Keyring{}
	k.current.Store(loaded)
	return k, nil
}

// Reload replaces every secret or, after an error, none. Open connections are not affected.
func (k *Keyring) Reload(settings Settings) error {
	loaded, err := load(settings)
	if err != nil {
		return err
	}
	if (loaded.certificate != nil) != k.ServesTLS() {
		return errors.New("tls.cert_file: turning TLS on or off needs a restart")
	}
	k.current.Store(loaded)
	return nil
}

func load(settings Settings) (*secrets, error) {
	if len(settings.Tokens) == 0 {
		return nil, errors.New("auth.token: there is no token")
	}
	s := &secrets{own: settings.Tokens}
	owners := map[string]string{}
	admin := Account{User: User{Name: "admin", Role: Admin}, Tokens: settings.Tokens}
	for _, account := range append([]Account{admin}, settings.Accounts...) {
		for _, token := range account.Tokens {
			if token == "" {
				return nil, fmt.Errorf("the user %s has an empty token", account.Name)
			}
			if other, taken := owners[token]; taken && other != account.Name {
				return nil, fmt.Errorf("the users %s and %s have the same token; give each its own", other, account.Name)
			}
			owners[token] = account.Name
			s.holders = append(s.holders, holder{sha256.Sum256([]byte(token)), account.User})
		}
	}
	return s, s.loadTLS(settings.TLS)
}

// Token returns the token that this daemon sends.
func (k *Keyring) Token() string { return k.current.Load().own[0] }

// Tokens returns all of this daemon's own tokens, the one that it sends first. Do not modify them.
func (k *Keyring) Tokens() []string { return k.current.Load().own }

// Identify returns the holder of a token. The time that it takes tells nothing of any token, its
// length included.
func (k *Keyring) Identify(token string) (user User, known bool) {
	digest := sha256.Sum256([]byte(token))
	for _, h := range k.current.Load().holders {
		if subtle.ConstantTimeCompare(digest[:], h.digest[:]) == 1 {
			user, known = h.user, true
		}
	}
	return user, known
}
