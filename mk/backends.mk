# Tests against real servers. They need root, and scripts/backends/install.sh once.

BACKEND_PACKAGES = $(sort $(dir $(shell grep -rlE '^//go:build backends' --include='*_test.go' .)))

.PHONY: test-backends
test-backends:
	$(GO_TEST) -tags backends -count=1 -p 1 -timeout 25m $(BACKEND_PACKAGES)
