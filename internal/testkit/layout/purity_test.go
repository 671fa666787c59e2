package layout

import (
	"go/ast"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// harmless lists what a pure package may import from outside the module.
var harmless = []string{
	"bytes", "cmp", "container/heap", "container/list", "context", "crypto/sha256", "encoding/hex", "encoding/json", "errors", "fmt", "iter", "maps", "math", "math/bits",
	"net/url", "path", "reflect", "regexp", "slices", "strconv", "strings", "time", "unicode", "unicode/utf8",
	"github.com/tinylib/msgp/msgp", "github.com/go-json-experiment/json/jsontext",
}

var forbidden = []string{
	"time.Now", "time.Since", "time.Until", "time.Sleep", "time.After", "time.AfterFunc", "time.Tick", "time.NewTimer", "time.NewTicker",
	"time.Local", "time.LoadLocation", "fmt.Print", "fmt.Println", "fmt.Printf", "fmt.Scan", "fmt.Scanln", "fmt.Scanf",
}

// impurities lists how a file could read a clock, socket, file or random source, or start a goroutine.
// What it imports of the module is below it, and so is pure too.
func impurities(file *ast.File) (found []string) {
	ast.Inspect(file, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.ImportSpec:
			if path, _ := strconv.Unquote(n.Path.Value); !slices.Contains(harmless, path) && !strings.HasPrefix(path, module) {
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
	eachSource(t, func(name, pkg string, file *ast.File) {
		if layerOf(pkg) < layerOf(firstPure) {
			return
		}
		for _, impurity := range impurities(file) {
			t.Errorf("%s %s", name, impurity)
		}
	})
}

func TestImpuritiesAreFound(t *testing.T) {
	file := parse(t, `package p; import ("os"; "time"; "`+module+`tier"); func f() { go time.Now() }`)
	if got, want := impurities(file), []string{"imports os", "starts a goroutine", "uses time.Now"}; !slices.Equal(got, want) {
		t.Errorf("found %q", got)
	}
}
