.PHONY: simulate bench-trace

# make test runs the first 200 of these. To see one's story: go test ./internal/testkit/sim -run Storms -v -seeds 1 -seed N
SEEDS ?= 10000

simulate:
	GOGC=1000 $(GO_TEST) ./internal/testkit/sim -count 1 -timeout 2h -run Storms -seeds $(SEEDS)

# The files are a production trace, which is not ours to ship; see docs/routes.md.
bench-trace:
	$(GO_TEST) ./internal/testkit/sim -run '^$$' -bench Trace -benchtime 1x -nodes '$(abspath $(NODES))' -tasks '$(abspath $(TASKS))'
