.PHONY: chaos

SEED ?= 1
# With true, some tasks run in containers, which needs runc and busybox-static.
CONTAINERS ?= false

# Kills, freezes and cuts off real daemons while they work. Needs root, iproute2 and nftables.
# The build comes first because the tests have no network to fetch modules with.
chaos: build
	$(GO_TEST) -tags chaos -count=1 -timeout 15m -v ./e2e/chaos -seed $(SEED) -containers=$(CONTAINERS)
