.PHONY: test-upgrade

APIDIFF ?= apidiff
OASDIFF ?= oasdiff
# For example: make test-upgrade UPGRADE='-run API'
UPGRADE ?=

# Holds this checkout to the latest release, which is built from git history. Needs apidiff and oasdiff.
test-upgrade:
	release=$$(scripts/release.sh) && $(GO_TEST) -tags upgrade -count=1 -parallel 4 -timeout 15m -v ./e2e/upgrade $(UPGRADE) \
		-release "$$release" -apidiff '$(APIDIFF)' -oasdiff '$(OASDIFF)'
