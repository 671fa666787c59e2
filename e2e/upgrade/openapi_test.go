//go:build upgrade

package upgrade

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
)

var oasdiff = flag.String("oasdiff", "oasdiff", "the `program` that compares OpenAPI documents")

// document is as much of an OpenAPI document as the tests look into.
type document struct {
	Components struct {
		Schemas map[string]struct{ Properties map[string]json.RawMessage }
	}
}

// openAPIBreaks lists what a client that was written from one document would miss in another.
func openAPIBreaks(t *testing.T, before, after string) (breaks []string) {
	t.Helper()
	dir := t.TempDir()
	files := []string{filepath.Join(dir, "before.json"), filepath.Join(dir, "after.json")}
	check(t, os.WriteFile(files[0], []byte(before), 0o600))
	check(t, os.WriteFile(files[1], []byte(after), 0o600))
	output := run(t, exec.Command(*oasdiff, "breaking", files[0], files[1], "--format", "json", "--severity-levels", "testdata/oasdiff-levels.txt"))
	for _, c := range decode[[]struct{ ID, Operation, Path, Text string }](t, []byte(output)) {
		breaks = append(breaks, c.Operation+" "+c.Path+": "+c.Text+" ("+c.ID+")")
	}
	return breaks
}

func openAPIOf(d *harness.Daemon) string {
	defer d.Stop()
	return d.Start().Do("GET", "/openapi.json", "").Want(200).Body
}

func TestTheOpenAPIDocumentsKeepWhatWasReleased(t *testing.T) {
	t.Parallel()
	declare := func(f *harness.Fleet) []*harness.Daemon {
		return []*harness.Daemon{unlinkedCoordinator(f), f.Branch("branch"), f.Node("node")}
	}
	released := declare(harness.New(t))
	for i, d := range declare(harness.New(t)) {
		// Requests may now give days and weeks, which replies never use. oasdiff cannot tell that a pattern is only wider.
		before := strings.ReplaceAll(openAPIOf(useRelease(t, released[i])), "|s|m|h))", "|s|m|h|d|w))")
		for _, found := range openAPIBreaks(t, before, openAPIOf(d)) {
			t.Errorf("%s: %s", d.Name, found)
		}
	}
}

func TestOpenAPIBreaksAreFound(t *testing.T) {
	t.Parallel()
	released := openAPIOf(useRelease(t, unlinkedCoordinator(harness.New(t))))
	// Each case edits the release's document. One that wants nothing is compatible.
	for name, c := range map[string]struct{ from, to, want string }{
		"a route is renamed":             {`"/v1/locks":`, `"/v1/claims":`, "api-path-removed"},
		"an optional reply field goes":   {`"peak_rss_bytes":`, `"peak_bytes":`, "response-optional-property-removed"},
		"a request field goes":           {`"max_parallel":`, `"parallel":`, "request-property-removed"},
		"a request field becomes needed": {`"required":["command"]`, `"required":["command","dir"]`, "request-property-became-required"},
		"a field changes type":           {`"fenced":{"type":"boolean"}`, `"fenced":{"type":"string"}`, "type-changed"},
		"a parameter goes":               {`"name":"cursor"`, `"name":"after"`, "request-parameter-removed"},
		"a choice goes":                  {`["spread","pack"]`, `["spread"]`, "request-property-enum-value-removed"},
		"a choice is added":              {`["spread","pack"]`, `["spread","pack","near"]`, ""},
		"a field is added":               {`"fenced":{`, `"team":{"type":"string"},"fenced":{`, ""},
	} {
		edited := strings.ReplaceAll(released, c.from, c.to)
		if edited == released {
			t.Errorf("%s: the document has no %s", name, c.from)
			continue
		}
		wantBreak(t, name, openAPIBreaks(t, released, edited), c.want)
	}
}

// wantBreak requires a break that has the text want or, if that is empty, none at all.
func wantBreak(t *testing.T, name string, breaks []string, want string) {
	t.Helper()
	if found := slices.ContainsFunc(breaks, func(b string) bool { return strings.Contains(b, want) }); found != (want != "") {
		t.Errorf("%s: found %q, want %q", name, breaks, want)
	}
}
