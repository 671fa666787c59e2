package runner

import (
	"strings"
	"testing"

	"github.com/tasktier/tasktier/internal/archive"
)

func TestPatternsChooseOutputs(t *testing.T) {
	for _, c := range []struct {
		pattern, name string
		want          archive.Choice
	}{
		{"model.npz", "model.npz", archive.Take},
		{"./model.npz", "model.npz", archive.Take},
		{"*.npz", "old", archive.Leave},
		{"*.npz", "old/model.npz", archive.Leave},
		{"plots", "plots/a/b.png", archive.Take},
		{"plots/", "plots", archive.Take},
		{"plots/**", "plots", archive.Enter},
		{"plots/**", "plots/a/b.png", archive.Take},
		{"plots/**", "plots2", archive.Leave},
		{"**/*.png", "b.png", archive.Take},
		{"**/*.png", "a/b", archive.Enter},
		{"a/**/c", "a/c", archive.Take},
		{"a/**/c", "a/b/b/c", archive.Take},
		{".", ".hidden", archive.Take},
		{"*", ".task-result", archive.Leave},
		{`\[1\]`, "[1]", archive.Take},
		{strings.Repeat("**/", 300) + "z", strings.Repeat("a/", 300) + "y", archive.Enter},
	} {
		if got := chooseOutput([]string{c.pattern}, c.name); got != c.want {
			t.Errorf("%.40s of %.40s: got %d, want %d", c.pattern, c.name, got, c.want)
		}
	}
}
