# Needs only Go and make. Slower suites and other targets live in mk/.

export CGO_ENABLED := 0

MODULE  := github.com/tasktier/tasktier
# A tagged commit is named for its tag; any other adds its commit to the version in the source.
SOURCE_VERSION := $(shell sed -n 's/^var Version = "\(.*\)"/\1/p' internal/version/version.go)
GIT_TAG    := $(shell git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null | sed 's/^v//')
GIT_COMMIT := $(shell git describe --always --exclude '*' --dirty 2>/dev/null)
VERSION ?= $(or $(GIT_TAG),$(SOURCE_VERSION)$(if $(GIT_COMMIT),+$(GIT_COMMIT)))

LDFLAGS    := -s -w -X $(MODULE)/internal/version.Version=$(VERSION)
GO_BUILD   := go build -trimpath -buildvcs=false -ldflags '$(LDFLAGS)'
GO_TEST    := go test -trimpath -buildvcs=false
# The build tags of the slower suites; .golangci.yml lists the same.
SUITE_TAGS := backends,browser,chaos,containers,files,install,upgrade

GOLANGCI_LINT ?= golangci-lint

.DEFAULT_GOAL := build
.PHONY: build test vet lint clean

build:
	$(GO_BUILD) -o bin/ ./cmd/...

test:
	$(GO_TEST) ./...

vet:
	go vet -trimpath -buildvcs=false -tags $(SUITE_TAGS) ./...

lint:
	$(GOLANGCI_LINT) run ./...

clean:
	rm -rf bin dist

include $(wildcard mk/*.mk)
