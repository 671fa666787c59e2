package gossip

import (
	"context"
	"log/slog"
	"strings"
	"testing"
)

func TestAdvertisingLoopbackFromEveryInterfaceIsWarnedOf(t *testing.T) {
	t.Parallel()
	for address, want := range map[string]bool{"0.0.0.0:0": true, "127.0.0.1:0": false} {
		var log strings.Builder
		m, err := Start(Config{
			Address: address, Advertise: "127.0.1.1", Log: slog.New(slog.NewTextHandler(&log, nil)),
			Tokens: func() []string { return []string{"token"} }, Seeds: func(context.Context) []Seed { return nil },
		})
		if err != nil {
			t.Fatal(err)
		}
		if err := m.Close(); err != nil {
			t.Fatal(err)
		}
		if strings.Contains(log.String(), "/etc/hosts") != want {
			t.Errorf("on %s it logged %q", address, &log)
		}
	}
}
