package api

import (
	"context"
	"io"
	"log/slog"
	"net/http"

	"github.com/tasktier/tasktier/internal/host/auth"
	"github.com/tasktier/tasktier/tier"
)

// Group is the Raft group of a coordinator or branch; see store.Raft.
type Group interface {
	LeaderURL() string
	Replicas() []tier.Replica
	AddReplica(ctx context.Context, url string) (tier.Replica, error)
	RemoveReplica(ctx context.Context, id string) error
	Backup(ctx context.Context, w io.Writer) error
}

type replicaList struct {
	Replicas []tier.Replica `json:"replicas"`
}

type newReplica struct {
	URL string `json:"url"`
}

func (s *Server) addReplicas() {
	group := s.config.Group
	if group == nil {
		group = alone{s.config.Name, s.config.URL}
	}
	Handle(s, Route{
		Method: http.MethodGet, Path: "/v1/replicas", Role: auth.Read,
		ID: "listReplicas", Summary: "List this daemon's replicas",
	}, func(*Call, *None) (replicaList, error) { return replicaList{group.Replicas()}, nil })
	Handle(s, Route{
		Method: http.MethodPost, Path: "/v1/replicas", Role: auth.Admin,
		ID: "addReplica", Summary: "Make a member of a running, empty replica",
	}, func(c *Call, in *newReplica) (tier.Replica, error) {
		replica, err := group.AddReplica(c, in.URL)
		if err == nil {
			c.note(slog.String("replica", replica.URL))
		}
		return replica, err
	})
	Handle(s, Route{
		Method: http.MethodDelete, Path: "/v1/replicas/{id}", Role: auth.Admin,
		ID: "removeReplica", Summary: "Remove a replica",
	}, func(c *Call, _ *None) (None, error) { return None{}, group.RemoveReplica(c, c.Path("id")) })
	s.Stream(Route{
		Method: http.MethodGet, Path: "/v1/backup", Role: auth.Admin,
		ID: "getBackup", Summary: "Copy every record, for --restore",
	}, bytesType, func(c *Call, w io.Writer) error { return group.Backup(c, w) })
}

// alone is the group of a leaf, which is its own only replica.
type alone struct{ name, url string }

func (a alone) LeaderURL() string { return a.url }

func (a alone) Replicas() []tier.Replica {
	return []tier.Replica{{ID: a.name, URL: a.url, Leader: true, Voter: true}}
}

func (a alone) AddReplica(context.Context, string) (tier.Replica, error) {
	return tier.Replica{}, a.refuse()
}

func (a alone) RemoveReplica(context.Context, string) error { return a.refuse() }

func (a alone) Backup(context.Context, io.Writer) error { return a.refuse() }

func (a alone) refuse() error {
	return problem(http.StatusConflict, "%s is a leaf, and only coordinators and branches have replicas and backups", a.name)
}
