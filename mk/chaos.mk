.PHONY: chaos

SEED ?= 1

# Kills, freezes and cuts off real daemons while they work. Needs root, iproute2 and nftables.
# The build comes first because the tests have no network to fetch modules with.
chaos: build
	$(GO_TEST) -tags chaos -count=1 -timeout 15m -v ./e2e/chaos -seed $(SEED)
