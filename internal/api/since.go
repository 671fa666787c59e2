package api

import (
	"errors"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/tasktier/tasktier/task"
)

var sinceParam = Param{
	name: "since", about: "Only those submitted at this time, in RFC 3339, or later; or within a duration, such as 1h.",
	schema: &huma.Schema{Type: huma.TypeString, Examples: []any{"1h"}},
	parse: func(text string) (string, error) {
		var within task.Duration
		if within.UnmarshalText([]byte(text)) == nil && within >= 0 {
			return time.Now().Add(-time.Duration(within)).Format(time.RFC3339Nano), nil
		}
		// A + that was not escaped arrives as a space.
		text = strings.ReplaceAll(text, " ", "+")
		if _, err := time.Parse(time.RFC3339, text); err != nil {
			return "", errors.New("must be a time such as 2030-01-31T12:00:00Z, or a duration such as 1h")
		}
		return text, nil
	},
}

func (c *Call) since() time.Time {
	since, _ := time.Parse(time.RFC3339, c.Text(sinceParam)) // It is zero if left out.
	return since
}
