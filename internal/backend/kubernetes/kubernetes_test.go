package kubernetes

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/tasktier/tasktier/internal/backend/managed"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier/leaf"
)

// A real server gives a quota's conflict only in a race.
func TestAConflictOverAQuotaMakesNoPod(t *testing.T) {
	for _, c := range []struct {
		reason           string
		conflicts, calls int64
		refused          bool
	}{{"AlreadyExists", 9, 1, false}, {"Conflict", 2, 3, false}, {"Conflict", 9, 5, true}} {
		var calls atomic.Int64
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if calls.Add(1) <= c.conflicts {
				http.Error(w, fmt.Sprintf(`{"reason": %q, "message": "no"}`, c.reason), http.StatusConflict)
			}
		}))
		m := &Manager{owner: "o", api: server.URL, pods: "/pods", client: server.Client()}
		err := m.Create(t.Context(), managed.Work{Launch: leaf.Launch{Attempt: "a", Image: "i"}})
		server.Close()
		refusal, refused := errors.AsType[*managed.Refusal](err)
		if (err != nil) != c.refused || refused != c.refused || calls.Load() != c.calls || (refused && refusal.Reason != task.ReasonInsufficientResources) {
			t.Errorf("%+v gave %v after %d calls", c, err, calls.Load())
		}
	}
}
