.PHONY: test-containers

# Tasks in real containers, from a real registry. Needs root, runc, docker-registry and busybox-static.
test-containers:
	$(GO_TEST) -tags containers -count=1 -timeout 10m ./e2e/containers
