package daemon

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/tasktier/tasktier/internal/config"
	index "github.com/tasktier/tasktier/internal/core/coordinator/files"
	"github.com/tasktier/tasktier/internal/host/files"
	"github.com/tasktier/tasktier/internal/host/link"
	"github.com/tasktier/tasktier/internal/node/cache"
	"github.com/tasktier/tasktier/internal/node/relay"
)

// hasFileStore reports whether every replica would find what another had stored.
func (d *Daemon) hasFileStore() bool {
	return d.settings.Files().Store != "" || len(d.settings.Replicas) <= 1
}

func (d *Daemon) fileSettings(latest *config.Settings) index.Settings {
	f := latest.Files()
	settings := index.Settings{Stored: d.hasFileStore(), MaxBytes: f.MaxSize, Grace: f.Grace, Quotas: map[string]int64{}}
	if f.Logs != "failed" {
		settings.Logs = f.Logs
	}
	for name, team := range latest.Sharing.Teams {
		settings.Quotas[name] = team.MaxFiles
	}
	return settings
}

// serveFiles opens a coordinator's file store, for its users and for its tiers. No link is open yet.
func (d *Daemon) serveFiles(loop files.Loop, hub *link.Hub) (err error) {
	var store files.Store
	if f := d.settings.Files(); d.hasFileStore() {
		s3 := files.S3Config{Endpoint: f.Endpoint, Region: f.Region, Spool: d.dir.Path()}
		if store, err = files.OpenStore(d.ctx, cmp.Or(f.Store, filepath.Join(d.dir.Path(), "files")), s3); err != nil {
			return fmt.Errorf("files.store: %w", err)
		}
	}
	service := files.New(store, loop, d.log)
	d.api.AddFiles(service)
	d.metrics.CountFileBytes(service.SentBytes)
	hub.OfferFiles(service.TierHandler())
	d.spawn(func(ctx context.Context) error {
		service.Run(ctx, func() time.Duration { return d.latest.Load().Files().Grace })
		return nil
	})
	return nil
}

// relayFiles has a branch cache files for its children.
func (d *Daemon) relayFiles(hub *link.Hub) error {
	c, err := cache.Open(filepath.Join(d.dir.Path(), "cache"), d.settings.Cache().Limit)
	if err != nil {
		return fmt.Errorf("data.dir: %w", err)
	}
	d.onClose(c.Close)
	d.limitCache = c.SetLimit
	d.api.RelayFiles(relay.New(c, hub.Up))
	return nil
}
