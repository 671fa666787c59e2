package layout

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/tasktier/tasktier/"

// layers lists the trees of packages from the top. A package may import from its own tree and from
// those below. It belongs to the tree with the longest name that holds it.
var layers = []string{
	"e2e", "bench", "demo", "internal/testkit", "examples", "cmd",
	"internal/daemon", "internal/cli", "internal/api", "internal/provider", "internal/backend", "internal/node", "internal/host",
	"internal/config", "client", "deadhand", "internal/runner", "internal/archive", "internal/text", "internal/version",
	firstPure, "tier/leaf", "internal/core", "autoscale", "tier/placement", "internal/core/summary", "provider", "routes", "tier", "task",
}

// firstPure is the highest of the layers that are pure.
const firstPure = "tier/branch"

// barred has, for a tree, those below it that it must not import all the same.
var barred = map[string][]string{
	"internal/backend": {"internal/config", "client"},
	"internal/node":    {"internal/config", "client"},
	"examples":         {"internal"},
}

func within(pkg, tree string) bool { return pkg == tree || strings.HasPrefix(pkg, tree+"/") }

// layerOf returns the package's index in layers, or -1.
func layerOf(pkg string) int {
	found := -1
	for i, tree := range layers {
		if within(pkg, tree) && (found < 0 || len(tree) > len(layers[found])) {
			found = i
		}
	}
	return found
}

// misplaced lists the imports that a file of this package must not have.
func misplaced(pkg string, file *ast.File) (found []string) {
	layer := layerOf(pkg)
	if layer < 0 {
		return []string{"is in no layer"}
	}
	for _, spec := range file.Imports {
		imported, _ := strconv.Unquote(spec.Path.Value)
		own, ours := strings.CutPrefix(imported, module)
		if ours && (layerOf(own) < layer || slices.ContainsFunc(barred[layers[layer]], func(tree string) bool { return within(own, tree) })) {
			found = append(found, "imports "+own)
		}
	}
	return found
}

// eachSource passes on every Go file of the module that is not a test, with its package's directory.
func eachSource(t *testing.T, visit func(name, pkg string, file *ast.File)) {
	root, count := os.DirFS("../../.."), 0
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (entry.Name()[0] == '.' || entry.Name() == "testdata"):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		text, err := fs.ReadFile(root, name)
		if err == nil {
			count++
			visit(name, path.Dir(name), parse(t, string(text)))
		}
		return err
	})
	if err != nil || count == 0 {
		t.Fatalf("read %d files: %v", count, err)
	}
}

func parse(t *testing.T, text string) *ast.File {
	file, err := parser.ParseFile(token.NewFileSet(), "", text, 0)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func TestImportsPointDown(t *testing.T) {
	eachSource(t, func(name, pkg string, file *ast.File) {
		for _, fault := range misplaced(pkg, file) {
			t.Errorf("%s %s; see docs/architecture.md", name, fault)
		}
	})
}

func TestMisplacedImportsAreFound(t *testing.T) {
	file := parse(t, `package p; import ("`+module+`internal/config"; "`+module+`internal/cli/devtree"; "`+module+`task")`)
	for pkg, want := range map[string][]string{
		"internal/daemon":        nil,
		"internal/provider/aws":  {"imports internal/cli/devtree"},
		"internal/backend/slurm": {"imports internal/config", "imports internal/cli/devtree"},
		"internal/stray":         {"is in no layer"},
	} {
		if got := misplaced(pkg, file); !slices.Equal(got, want) {
			t.Errorf("%s: found %q", pkg, got)
		}
	}
}
