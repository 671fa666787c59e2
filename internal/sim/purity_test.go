package sim_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/tasktier/tasktier/"

// pure lists the packages that read no clock, socket, file or random source, and start no
// goroutine. Each may import only those before it.
var pure = []string{
	"task", "tier", "routes", "internal/summary", "tier/placement", "autoscale", "provider", "internal/row",
	"internal/reject", "internal/journal", "internal/history", "internal/notify", "internal/wire", "internal/ledger", "internal/downlink",
	"tier/leaf", "tier/branch", "internal/coordinator",
}

var harmless = []string{
	"bytes", "cmp", "container/heap", "context", "crypto/sha256", "encoding/hex", "encoding/json", "errors", "fmt", "iter", "maps", "math", "math/bits",
	"net/url", "reflect", "slices", "strconv", "strings", "time", "unicode", "unicode/utf8", "github.com/goccy/go-json",
}

var forbidden = []string{
	"time.Now", "time.Since", "time.Until", "time.Sleep", "time.After", "time.AfterFunc", "time.Tick", "time.NewTimer", "time.NewTicker",
	"time.Local", "time.LoadLocation", "fmt.Print", "fmt.Println", "fmt.Printf", "fmt.Scan", "fmt.Scanln", "fmt.Scanf",
}

// impurities lists what a file does that a pure package must not.
func impurities(file *ast.File, below []string) (found []string) {
	ast.Inspect(file, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.ImportSpec:
			path, _ := strconv.Unquote(n.Path.Value)
			if own, ours := strings.CutPrefix(path, module); !slices.Contains(harmless, path) && (!ours || !slices.Contains(below, own)) {
				found = append(found, "imports "+path)
			}
		case *ast.SelectorExpr:
			if x, ok := n.X.(*ast.Ident); ok && slices.Contains(forbidden, x.Name+"."+n.Sel.Name) {
				found = append(found, "uses "+x.Name+"."+n.Sel.Name)
			}
		case *ast.GoStmt:
			found = append(found, "starts a goroutine")
		}
		return true
	})
	return found
}

func TestPurePackagesStayPure(t *testing.T) {
	for i, dir := range pure {
		paths, _ := filepath.Glob(filepath.Join("../..", dir, "*.go"))
		if len(paths) == 0 {
			t.Errorf("%s has no files", dir)
		}
		for _, path := range slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "_test.go") }) {
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
			if err != nil {
				t.Fatal(err)
			}
			for _, impurity := range impurities(file, pure[:i]) {
				t.Errorf("%s %s", path, impurity)
			}
		}
	}
}

func TestImpuritiesAreFound(t *testing.T) {
	file, err := parser.ParseFile(token.NewFileSet(), "", `package p; import ("os"; "time"; "`+module+`tier"); func f() { go time.Now() }`, 0)
	if err != nil {
		t.Fatal(err)
	}
	want := []string{"imports os", "imports " + module + "tier", "starts a goroutine", "uses time.Now"}
	if got := impurities(file, []string{"task"}); !slices.Equal(got, want) {
		t.Errorf("found %q", got)
	}
}
