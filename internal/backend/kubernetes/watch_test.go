package kubernetes

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tasktier/tasktier/internal/backend/kubernetes/core"
	"github.com/tasktier/tasktier/internal/testkit/harness"
)

// A real server would need hundreds of pods to page, and minutes to expire a watch.
func TestPagesAreFollowedAndAnExpiredWatchListsAgain(t *testing.T) {
	m := &Manager{owner: "o", pods: "/pods", client: &http.Client{}}
	pod := func(name string) core.Pod {
		return core.Pod{ObjectMeta: meta.ObjectMeta{Name: m.podName(name), Annotations: map[string]string{nameAnnotation: name}}}
	}
	var expired atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var list core.List[core.Pod]
		switch query := r.URL.Query(); {
		case query.Has("watch") && !expired.Swap(true):
			fmt.Fprintln(w, `{"type": "ERROR", "object": {"kind": "Status", "code": 410}}`)
			return
		case query.Has("watch"):
			<-r.Context().Done()
		case query.Get("continue") == "":
			copied := pod("a")
			copied.Name = "someones-copy"
			list.Items, list.Continue = []core.Pod{pod("a"), copied}, "next+page"
		case query.Get("continue") == "next+page" && expired.Load():
			list.Items = []core.Pod{pod("b"), pod("c"), pod("d")}
		}
		_ = json.NewEncoder(w).Encode(list)
	}))
	defer server.Close()
	m.api = server.URL
	ctx, cancel := context.WithCancel(t.Context())
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel()
	watching.Go(func() { m.Watch(ctx, func() {}) })
	harness.Eventually(t, "all four pods show", func() bool {
		units, err := m.List(ctx)
		if err != nil {
			t.Errorf("an expired watch is no outage, but gave %v", err)
		}
		return len(units) == 4
	})
}
