package api

import (
	"net/http"

	"github.com/tasktier/tasktier/internal/host/auth"
	"github.com/tasktier/tasktier/tier"
)

var evictParam = FlagParam("evict", "Also preempt what runs there.")

// addDrain adds the routes that are carried out by the tier master that a path names. On a
// coordinator, master is nil.
func (s *Server) addDrain(master Loop[Master]) {
	drain := func(c *Call, degree tier.Drain) (None, error) {
		next, err := c.toward(c.Text(pathParam))
		switch {
		case err != nil:
			return None{}, err
		case next != nil:
			return passOn[None](c, next, nil)
		case master == nil:
			return None{}, invalid("path", "is required on a coordinator: name a tier, or a path below one")
		}
		return None{}, master.DoThen(c, func(core Master) { core.Drain(degree) }, nil)
	}
	Handle(s, Route{
		Method: http.MethodPost, Path: "/v1/drain", Role: auth.Admin, Params: []Param{pathParam, evictParam},
		ID: "drain", Summary: "Stop placement at and below a path",
	}, func(c *Call, _ *None) (None, error) {
		if c.Flag(evictParam) {
			return drain(c, tier.Evict)
		}
		return drain(c, tier.Cordon)
	})
	Handle(s, Route{
		Method: http.MethodDelete, Path: "/v1/drain", Role: auth.Admin, Params: []Param{pathParam, FlagParam("evict", "Has no effect.")},
		ID: "undrain", Summary: "Resume placement at and below a path",
	}, func(c *Call, _ *None) (None, error) { return drain(c, tier.NoDrain) })
}
