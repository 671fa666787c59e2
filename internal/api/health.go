package api

import (
	"cmp"
	"io"
	"net/http"

	"github.com/tasktier/tasktier/internal/host/auth"
	"github.com/tasktier/tasktier/internal/version"
	"github.com/tasktier/tasktier/tier"
)

type probe struct {
	Status string `json:"status"`
}

func (s *Server) addHealth() {
	Handle(s, Route{
		Method: http.MethodGet, Path: "/healthz", Role: auth.Anyone, Local: true, anyQuery: true,
		ID: "getHealth", Summary: "Answer as long as the process serves",
	}, func(*Call, *None) (probe, error) { return probe{"ok"}, nil })
	Handle(s, Route{
		Method: http.MethodGet, Path: "/readyz", Role: auth.Anyone, anyQuery: true,
		ID: "getReadiness", Summary: "Answer 200 if the daemon can take a task, and otherwise 503",
	}, s.ready)
	Handle(s, Route{
		Method: http.MethodGet, Path: "/v1/status", Role: auth.Read, Local: true,
		ID: "getStatus", Summary: "Describe the replica that is asked",
	}, func(c *Call, _ *None) (tier.Identity, error) {
		return tier.Identity{
			Name: s.config.Name, Kind: s.config.Kind, Version: version.Version, Leader: s.core.Leading(),
			User: c.User.Name, Role: c.User.Role.String(),
		}, nil
	})
	s.Stream(Route{
		Method: http.MethodGet, Path: "/openapi.json", Role: auth.Anyone, Local: true, anyQuery: true,
		ID: "getOpenAPI", Summary: "Describe this API",
	}, "application/json", func(_ *Call, w io.Writer) error {
		encoded, err := s.document.encoded()
		if err == nil {
			_, err = w.Write(encoded)
		}
		return err
	})
}

// ready gives strangers the state alone: its message may name files and hosts.
func (s *Server) ready(c *Call, _ *None) (probe, error) {
	state, err := Read(c, s.core, func(core Core) (tier.State, error) { return cmp.Or(core.Tree().State, tier.Active), nil })
	if err == nil && state != tier.Active {
		err = problem(http.StatusServiceUnavailable, "this tier is %s; /v1/tree says why", state)
	}
	return probe{"ok"}, err
}
