package daemon

import (
	"github.com/tasktier/tasktier/internal/config"
	"github.com/tasktier/tasktier/internal/host/auth"
)

// secretsOf returns what the keyring should hold. If the settings have no token, it is the one in
// the data directory.
func (d *Daemon) secretsOf(settings *config.Settings) (auth.Settings, error) {
	secrets := auth.Settings{Tokens: settings.Auth.Tokens, TLS: tlsFiles(settings)}
	for name, user := range settings.Auth.Users {
		role, err := auth.ParseRole(user.Role)
		if err != nil {
			return secrets, err
		}
		secrets.Accounts = append(secrets.Accounts, auth.Account{
			User: auth.User{Name: name, Team: user.Team, Role: role, MaxPriority: user.MaxPriority}, Tokens: user.Tokens,
		})
	}
	var err error
	if len(secrets.Tokens) == 0 {
		secrets.Tokens, err = auth.DefaultTokens(d.dir.Path())
	}
	return secrets, err
}

func tlsFiles(settings *config.Settings) auth.TLS {
	files := auth.TLS{CAFile: settings.TLS.CAFile}
	if settings.TLS.Enabled() {
		files.CertFile, files.KeyFile = settings.TLS.CertFile, settings.TLS.KeyFile
	}
	return files
}
