.PHONY: test-race

# Every package but the simulator and the pure ones, which start no goroutine. Those are the cores
# and all that they import, as the tests of internal/testkit/layout make sure.
RACE_PACKAGES ?= $(filter-out $(shell go list -deps ./tier/... ./internal/core/...) $(MODULE)/internal/testkit/sim%,$(shell go list ./...))

# make test runs these. The first two move so much data that, slowed by the detector, they outlast a query's
# time limit and Raft's lease.
RACE_LARGE := TestTheCoreRunsBetweenSlicesAndEachTaskIsSeenOnce|TestLargeCommitsReachAFollowerBySnapshot
# In these a follower changes its address. hashicorp/raft, up to 1.8.0, then rewrites the follower's id with the
# same value, while its updateLastAppended reads that with no lock.
RACE_MOVED := TestReplicasHealOnNewAddresses|TestAChildFollowsReplicasThatItWasNeverToldOf
RACE_SKIP  ?= ^($(RACE_LARGE)|$(RACE_MOVED))$$

# Needs a C compiler. The harness builds the daemons with -race when the tests have it.
test-race:
	CGO_ENABLED=1 $(GO_TEST) -race -count=1 -timeout 20m -skip '$(RACE_SKIP)' $(RACE_PACKAGES)
