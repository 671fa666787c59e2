.PHONY: test-schema

SCHEMATHESIS ?= schemathesis

# Needs schemathesis, curl, ip and unshare, and either root or user namespaces.
test-schema: build
	SCHEMATHESIS=$(SCHEMATHESIS) bash e2e/schemathesis/run.sh
