package config

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "write the reference in docs/settings.md from the table of keys")

const (
	referenceFile  = "../../docs/settings.md"
	referenceStart = "<!-- The rest is written by `go test ./internal/config -update`. -->\n"
)

func reference() string {
	var out strings.Builder
	for _, section := range newSettings(TierMaster).sections {
		fmt.Fprintf(&out, "\n## %s\n\n| Key | Default | Meaning |\n|---|---|---|\n", section.title)
		for _, k := range section.keys {
			name, fallback := "`"+k.name+"`", strings.TrimSuffix(strings.TrimPrefix(k.fallback, "("), ")")
			if k.secret {
				name += ", `" + k.name + k.twin() + "`"
			}
			if k.hasDefault() {
				fallback = "`" + k.fallback + "`"
			}
			fmt.Fprintf(&out, "| %s | %s | %s |\n", name, fallback, strings.ReplaceAll(k.doc, "|", `\|`))
		}
	}
	return out.String()
}

func TestReferenceMatchesTheTable(t *testing.T) {
	page, err := os.ReadFile(referenceFile)
	if err != nil {
		t.Fatal(err)
	}
	prose, tables, found := strings.Cut(string(page), referenceStart)
	switch {
	case !found:
		t.Fatalf("%s lacks the line %s", referenceFile, referenceStart)
	case *update:
		write(t, referenceFile, prose+referenceStart+reference())
	case tables != reference():
		t.Error("docs/settings.md is out of date; run: go test ./internal/config -update")
	}
}
