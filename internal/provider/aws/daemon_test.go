//go:build backends

package aws

import (
	"net/http"
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/provider"
	"github.com/tasktier/tasktier/tier"
)

// Moto's instances run nothing, so the test starts the node that an instance's user data would.
func testDaemon(t *testing.T, moto string) {
	c, f := newCloud(t, moto, 0, 10), harness.New(t)
	branch := f.Branch("az", "pool.provider=aws", "pool.max=2", "pool.aws.group="+c.group, "pool.aws.region=us-east-1", "pool.aws.endpoint="+moto).Start()
	pool := func() tier.Pool { return harness.Get[tier.Pool](branch, "/v1/pool") }

	branch.Do(http.MethodPost, "/v1/pool/grow", `{"nodes": 1}`).Want(http.StatusOK)
	harness.Eventually(t, "an instance", func() bool { return pool().Machines[0].ID != "" })
	instance := provider.Machine{ID: pool().Machines[0].ID}
	c.wantInstances(instance)

	f.Node("n1", harness.Under(branch), "tier.machine="+instance.ID).Start()
	harness.Eventually(t, "its node to join", func() bool { return pool().Machines[0].State == tier.MachineActive })
	branch.Run(harness.Shell("true"))

	branch.Do(http.MethodPost, "/v1/pool/shrink", `{"nodes": 1}`).Want(http.StatusOK)
	harness.Eventually(t, "an empty pool", func() bool { return len(pool().Machines) == 0 })
	c.wantInstances()
}
