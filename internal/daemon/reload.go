package daemon

import (
	"maps"
	"slices"
	"strings"

	"github.com/tasktier/tasktier/internal/config"
)

// reloadable has the beginnings of the keys that a reload puts into force.
var reloadable = []string{
	"auth.", "tls.", "tiers.", "routes.", "teams.", "fairshare.", "usage.", "log.level", "files.max_size", "files.grace", "logs.archive", "cache.limit",
	"node.mounts", "node.registry_auth", "node.insecure_registries",
}

// Reload puts the routes, tiers, teams, tokens and certificates of fresh into force. After an error
// nothing has changed.
func (d *Daemon) Reload(fresh *config.Settings) error {
	d.reloading.Lock()
	defer d.reloading.Unlock()
	secrets, err := d.secretsOf(fresh)
	if err == nil {
		err = d.keys.Reload(secrets)
	}
	if err != nil {
		return err
	}
	d.latest.Store(fresh)
	d.api.Reauthorize()
	d.client.CloseIdleConnections()
	if d.reloaded != nil {
		d.reloaded()
	}
	if d.limitCache != nil {
		d.limitCache(fresh.Cache().Limit)
	}
	d.warn(fresh)
	if keys := needRestart(d.settings, fresh); len(keys) > 0 {
		d.log.Warn("some changes take effect only after a restart", "keys", strings.Join(keys, ","))
	}
	return nil
}

func (d *Daemon) warn(settings *config.Settings) {
	for _, warning := range settings.Warnings {
		d.log.Warn(warning)
	}
}

// needRestart returns the keys that differ and that no reload changes.
func needRestart(a, b *config.Settings) []string {
	balance := map[string]int{}
	for line := range strings.Lines(a.Effective()) {
		balance[line]++
	}
	for line := range strings.Lines(b.Effective()) {
		balance[line]--
	}
	keys := map[string]bool{}
	for line, n := range balance {
		key, _, _ := strings.Cut(line, "=")
		fixed := !slices.ContainsFunc(reloadable, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
		if n != 0 && fixed && !strings.HasPrefix(line, "#") {
			keys[strings.TrimSpace(key)] = true
		}
	}
	return slices.Sorted(maps.Keys(keys))
}
