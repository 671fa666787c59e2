package task_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"testing"

	"github.com/tasktier/tasktier/task"
)

// The form that daemons write is read by a shortcut, which a leading space within the braces avoids.
func TestResourcesReadAlikeHoweverSpaced(t *testing.T) {
	for _, fields := range []string{
		`"cpu":0.5`, `"cpu":0`, `"cpu":0.0001`, `"cpu":-1`, `"cpu":1e2`, `"cpu":null`, `"cpu":"1"`, `"cpu":2,"memory":1024`,
		`"cpu":2,"memory":"1KiB"`, `"cpu":2,"memory":0.5`, `"cpu":2,"memory":99999999999999999999`, `"cpu":2,"memory":1,"gpu":1`, `"cpu":2,"gpu":1,"memory":1`,
	} {
		var tight, spaced task.Request
		tightErr, spacedErr := json.Unmarshal([]byte("{"+fields+"}"), &tight), json.Unmarshal([]byte("{ "+fields+"}"), &spaced)
		if fmt.Sprint(tightErr) != fmt.Sprint(spacedErr) || (tightErr == nil && !reflect.DeepEqual(tight, spaced)) {
			t.Errorf("%s reads as %+v (%v), and with a space as %+v (%v)", fields, tight, tightErr, spaced, spacedErr)
		}
	}
}
