package daemon

import (
	"net/http"

	"github.com/tasktier/tasktier/internal/host/auth"
	"github.com/tasktier/tasktier/internal/host/store"
)

// openRaft opens the store of a coordinator or branch.
func (d *Daemon) openRaft() (*store.Raft, error) {
	raft, err := store.OpenRaft(store.RaftConfig{
		Dir: d.dir, Name: d.settings.Name, URL: d.url, Replicas: d.settings.Replicas,
		Token: d.keys.Token, Dial: d.keys.Dial, Log: d.log,
	})
	if err == nil {
		d.store = raft
	}
	return raft, err
}

// serveRaft lets the other replicas in.
func (d *Daemon) serveRaft(raft *store.Raft) {
	handler := raft.Handler()
	d.api.Upgrade(store.Path, auth.Admin, func(w http.ResponseWriter, r *http.Request, _ auth.User) { handler.ServeHTTP(w, r) })
}
