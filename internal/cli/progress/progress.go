// Package progress owns how far a job has come, as one line of text.
package progress

import (
	"fmt"
	"strings"

	"github.com/tasktier/tasktier/task"
)

const width = 30

// Total is how many tasks there are in all.
func Total(c task.Counts) int { return c.Pending + c.Running + c.Success + c.Fail + c.Skipped }

// Bar reads like "[=========x>>>      ] 12/40, 1 failed, 4 running". The bar is full only when
// every task has finished, and a single failure always shows.
func Bar(c task.Counts) string {
	total, done := Total(c), c.Success+c.Skipped+c.Fail
	cells := func(n int) int { return n * width / max(total, 1) }
	failed := min(max(cells(c.Fail), min(c.Fail, 1)), width)
	passed := max(cells(done)-failed, 0)
	running := min(max(cells(c.Running), min(c.Running, 1)), width-passed-failed)
	marks := strings.Repeat("=", passed) + strings.Repeat("x", failed) + strings.Repeat(">", running)
	text := fmt.Sprintf("[%-*s] %d/%d", width, marks, done, total)
	if c.Fail > 0 {
		text += fmt.Sprintf(", %d failed", c.Fail)
	}
	if c.Running > 0 {
		text += fmt.Sprintf(", %d running", c.Running)
	}
	return text
}
