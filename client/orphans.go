package client

import (
	"context"
	"net/http"

	"github.com/tasktier/tasktier/tier"
)

// Orphans returns the attempts, at and below the daemon, whose coordinator or branch is not linked,
// as after a restore.
func (c *Client) Orphans(ctx context.Context) (tier.Orphans, error) {
	return get[tier.Orphans](ctx, c, "orphans")
}

// EndOrphans ends and forgets the attempts of the owner with this id, and returns what they were.
// That owner cannot link to those tier masters again. Warnings names the tiers where it was not done.
func (c *Client) EndOrphans(ctx context.Context, owner string) (tier.Orphans, error) {
	return call[tier.Orphans](ctx, c, request{method: http.MethodDelete, path: path("orphans", owner)})
}
