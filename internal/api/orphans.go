package api

import (
	"net/http"
	"slices"

	"github.com/tasktier/tasktier/internal/host/auth"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// addOrphans adds the routes about the work of owners that are gone. On a coordinator, master is nil.
func (s *Server) addOrphans(master Loop[Master]) {
	Handle(s, Route{
		Method: http.MethodGet, Path: "/v1/orphans", Role: auth.Read,
		ID: "listOrphans", Summary: "List the attempts, at and below this daemon, whose coordinator or branch is not linked",
	}, func(c *Call, _ *None) (found tier.Orphans, err error) {
		if master != nil {
			if found.Owners, err = Read(c, master, func(core Master) ([]tier.AbsentOwner, error) { return core.Orphans(), nil }); err != nil {
				return found, err
			}
		}
		return c.orphansBelow(found, "/v1/orphans")
	})
	Handle(s, Route{
		Method: http.MethodDelete, Path: "/v1/orphans/{id}", Role: auth.Admin,
		ID: "endOrphans", Summary: "End and forget the attempts of a former owner, at and below this daemon",
	}, func(c *Call, _ *None) (ended tier.Orphans, err error) {
		id := c.Path("id")
		if err = task.CheckName("id", id); err == nil && master != nil {
			_, err = change(c, master, func(core Master) (err error) {
				ended.Owners, err = core.EndOrphans(c.User.Caller(), id)
				return err
			}, func(Master) (None, error) { return None{}, nil })
		}
		if err != nil {
			return ended, err
		}
		return c.orphansBelow(ended, "/v1/orphans/"+id)
	})
}

// orphansBelow repeats the call at every child, and adds what they say to own.
func (c *Call) orphansBelow(own tier.Orphans, path string) (tier.Orphans, error) {
	_, children, err := c.Family()
	above := c.server.config.Name + "/"
	if c.server.isCoordinator() {
		above = ""
	}
	// A child that was restored or emptied leaves an entry of its name behind, for which the new one speaks.
	answering := map[string]bool{}
	for _, child := range children {
		answering[child.label()] = answering[child.label()] || child.State != tier.Unreachable
	}
	children = slices.DeleteFunc(children, func(child Child) bool { return child.State == tier.Unreachable && answering[child.label()] })
	// Until it is found to be silent, that entry leads to the new child too.
	type key struct{ id, path string }
	seen := map[key]bool{}
	for _, answer := range Gather[tier.Orphans](c, children, c.server.config.Patience/2, Request{Method: c.route.Method, Path: path}) {
		if p := problemOf(answer.Err); p != nil && p.Status == http.StatusNotFound {
			own.Warnings = append(own.Warnings, answer.Child.label()+" runs a release that cannot tell of orphans; upgrade it")
		} else if answer.Err != nil {
			own.Warnings = append(own.Warnings, answer.Err.Error())
		}
		own.Warnings = append(own.Warnings, answer.Reply.Warnings...)
		for _, owner := range answer.Reply.Owners {
			if owner.Path = above + owner.Path; !seen[key{owner.ID, owner.Path}] {
				seen[key{owner.ID, owner.Path}] = true
				own.Owners = append(own.Owners, owner)
			}
		}
	}
	return own, err
}
