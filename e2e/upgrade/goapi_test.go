//go:build upgrade

package upgrade

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

const module = "github.com/tasktier/tasktier"

var (
	apidiff = flag.String("apidiff", "apidiff", "the `program` that compares Go packages")

	typeChange = regexp.MustCompile(`: changed from (.+) to (.+)$`)
	// internalType matches a type that no outside program can name, with its argument if that is unexported too.
	internalType = regexp.MustCompile(regexp.QuoteMeta(module) + `/internal/[\w/]+\.\w+(\[[a-z]\w*\])?`)
)

// goAPIBreaks lists what a program that was written against the module in one directory would miss in another.
func goAPIBreaks(t *testing.T, before, after string) (breaks []string) {
	t.Helper()
	kept, exports := publicPackages(t, after), filepath.Join(t.TempDir(), "exports")
	// Package by package, since the whole module would bring in the types of every back end's libraries.
	for _, pkg := range publicPackages(t, before) {
		if !slices.Contains(kept, pkg) {
			breaks = append(breaks, pkg+": package removed")
			continue
		}
		runIn(t, before, *apidiff, "-w", exports, pkg)
		for line := range strings.Lines(runIn(t, after, *apidiff, "-incompatible", exports, pkg)) {
			if change := strings.Trim(line, "- \n"); !renamesInternalType(change) {
				breaks = append(breaks, pkg+": "+change)
			}
		}
	}
	return breaks
}

// renamesInternalType reports whether a change is in nothing but the paths or names of internal types.
func renamesInternalType(change string) bool {
	types := typeChange.FindStringSubmatch(internalType.ReplaceAllString(change, "internal"))
	return types != nil && types[1] == types[2] && internalType.MatchString(change)
}

// publicPackages lists those that an outside program can import.
func publicPackages(t *testing.T, dir string) []string {
	t.Helper()
	all := runIn(t, dir, "go", "list", "-find", "-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, "./...")
	public := slices.DeleteFunc(strings.Fields(all), func(pkg string) bool {
		return strings.HasPrefix(pkg, module+"/internal/") || strings.HasPrefix(pkg, module+"/e2e")
	})
	if len(public) == 0 {
		t.Fatalf("%s has no public package", dir)
	}
	return public
}

func runIn(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	return run(t, cmd)
}

func TestTheGoAPIKeepsWhatWasReleased(t *testing.T) {
	t.Parallel()
	for _, found := range goAPIBreaks(t, release(t), "../..") {
		t.Error(found)
	}
}

// sampleModule writes a module whose public type embeds an internal one, as leaf.Core does, after some replacements.
func sampleModule(t *testing.T, replacements ...string) string {
	files, edit := fstest.MapFS{}, strings.NewReplacer(replacements...).Replace
	for name, text := range map[string]string{
		"go.mod": "module " + module + "\ngo 1.26\n",
		"internal/ledger/ledger.go": `package ledger
			type Entry[L any] struct{}
			type Ledger[L any] struct{ Serial int }
			func (*Ledger[L]) Save(e *Entry[L], sync bool) {}`,
		"leaf/leaf.go": `package leaf
			import "` + module + `/internal/ledger"
			const Limit = 1
			type local struct{}
			type Core struct{ *ledger.Ledger[local]; Name string }`,
	} {
		files[edit(name)] = &fstest.MapFile{Data: []byte(edit(text))}
	}
	dir := t.TempDir()
	check(t, os.CopyFS(dir, files))
	return dir
}

func TestGoAPIBreaksAreFound(t *testing.T) {
	t.Parallel()
	before := sampleModule(t)
	// In every case the internal types have also moved, and one is renamed, which must hide nothing.
	for name, c := range map[string]struct{ from, to, want string }{
		"a field is added":           {"Name string", "Name, Team string", ""},
		"a field goes":               {"; Name string", "", "Core.Name: removed"},
		"a field changes type":       {"Name string", "Name int", "Core.Name: changed"},
		"a constant changes":         {"Limit = 1", "Limit = 2", "Limit: value changed"},
		"a promoted field goes":      {"Serial int", "", "Core.Serial: removed"},
		"a promoted method goes":     {"Save(", "save(", "Save"},
		"another parameter changes":  {"sync bool", "sync int", "Save"},
		"the embedded field is gone": {"*ledger.Ledger[local]", "l *ledger.Ledger[local]", "Core.Ledger: removed"},
		"a package goes":             {"leaf/leaf.go", "node/leaf.go", "package removed"},
	} {
		after := sampleModule(t, c.from, c.to, "internal/ledger", "internal/core/ledger", "Entry", "Attempt")
		wantBreak(t, name, goAPIBreaks(t, before, after), c.want)
	}
}
