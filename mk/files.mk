.PHONY: test-files

# Transfers under faults, a real S3 server, and the README's sweep on hosts that share no disk.
# .ci/suites/files.sh installs SeaweedFS for WEED, and downloads numpy into WHEELS.
test-files:
	$(GO_TEST) -tags files -count=1 -timeout 15m ./e2e/files -weed '$(WEED)' -wheels '$(WHEELS)' $(FILES)
