# The dashboard's checks. test-browser needs Chromium or Chrome on PATH, and check-dashboard TypeScript.

TSC ?= tsc

.PHONY: test-browser check-dashboard

# SCREENSHOTS=DIR also saves a picture of each page there.
test-browser:
	$(GO_TEST) -tags browser -count=1 ./e2e/browser $(if $(SCREENSHOTS),-args -screenshots=$(abspath $(SCREENSHOTS)))

check-dashboard:
	$(TSC) --project internal/api/ui
