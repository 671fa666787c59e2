package borrowed

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/backend/command"
	"github.com/tasktier/tasktier/internal/provider/nodespec"
	"github.com/tasktier/tasktier/internal/testkit/conformance"
	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/provider"
)

func write(t *testing.T, script string) string {
	path := filepath.Join(t.TempDir(), "a program")
	if err := os.WriteFile(path, []byte("#!/bin/sh\n"+script), 0o755); err != nil {
		t.Fatal(err)
	}
	return path
}

func pool(name string, programs command.Config, program string, log *bytes.Buffer) *Provider {
	spec := nodespec.Spec{
		Pool: name, Parent: []string{"http://127.0.0.1:1"}, Token: func() string { return "the-token" },
		Extra: map[string]string{"tier.labels.note": "it's $(true) `x`"},
	}
	return New(Config{Spec: spec, Program: program, Log: slog.New(slog.NewTextHandler(log, nil))}, command.New(programs, name))
}

func names(t *testing.T, p *Provider) (all []string) {
	t.Helper()
	machines, err := p.List(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for _, m := range machines {
		all = append(all, m.Name)
	}
	return all
}

func TestCallsMayBeRepeatedAndTouchOnePool(t *testing.T) {
	programs, dir := conformance.LocalPrograms(t)
	node := write(t, `printf '%s\n' "$TASKTIER_AUTH_TOKEN" "$@" >>`+dir+`/seen; exec sleep 60`)
	ours, theirs := pool("a", programs, node, new(bytes.Buffer)), pool("b", programs, node, new(bytes.Buffer))
	var calls sync.WaitGroup
	for range 3 {
		calls.Go(func() {
			if m, err := ours.Start(t.Context(), "n-1"); err != nil || m.Name != "n-1" {
				t.Errorf("Start gave %v, %v", m, err)
			}
		})
	}
	calls.Wait()
	var seen []byte
	harness.Eventually(t, "the node runs", func() bool {
		seen, _ = os.ReadFile(dir + "/seen")
		return bytes.Contains(seen, []byte("data.dir="))
	})
	if text := string(seen); strings.Count(text, "the-token") != 1 || !strings.Contains(text, "\ntier.labels.note=it's $(true) `x`\n") {
		t.Errorf("the node was given:\n%s", seen)
	}
	if err := theirs.Stop(t.Context(), provider.Machine{Name: "n-1"}); err != nil || names(t, theirs) != nil || !slices.Equal(names(t, ours), []string{"n-1"}) {
		t.Errorf("after another pool's Stop (%v) there are %v and %v", err, names(t, ours), names(t, theirs))
	}
	for range 2 {
		if err := ours.Stop(t.Context(), provider.Machine{Name: "n-1"}); err != nil || names(t, ours) != nil {
			t.Errorf("after Stop (%v) there are %v", err, names(t, ours))
		}
	}
}

func TestANodeThatEndsByItselfIsExplained(t *testing.T) {
	programs, _ := conformance.LocalPrograms(t)
	var log bytes.Buffer
	p := pool("a", programs, write(t, "echo no such key >&2; exit 2"), &log)
	if _, err := p.Start(t.Context(), "n-1"); err != nil {
		t.Fatal(err)
	}
	harness.Eventually(t, "it is gone", func() bool { return names(t, p) == nil })
	if !strings.Contains(log.String(), "no such key") {
		t.Errorf("the log has %q", log.String())
	}
}

func TestTheStartProgram(t *testing.T) {
	t.Setenv("TASKTIER_AUTH_TOKEN", "the-branchs")
	for want, script := range map[string]string{
		"taking too long":                   "sleep 60",
		"out of quota":                      "echo out of quota >&2; exit 75",
		"a-n-1 1 <> auth.token = the-token": `echo "$UNIT_NAME $UNIT_CORES <$TASKTIER_AUTH_TOKEN> $(grep token "$UNIT_CONFIG")" >&2; exit 1`,
	} {
		programs := command.Config{Start: write(t, script), List: write(t, ""), Timeout: harness.Patience}
		if script == "sleep 60" {
			programs.Timeout = 50 * time.Millisecond
		}
		p := pool("a", programs, "tiermaster", new(bytes.Buffer))
		if _, err := p.Start(t.Context(), "n-1"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v", script, err)
		}
	}
}
