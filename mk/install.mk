PREFIX    ?= /usr/local
PLATFORMS ?= linux_amd64 linux_arm64 darwin_amd64 darwin_arm64

.PHONY: install dist test-install

install: build
	packaging/stage.sh bin bin/tierctl "$(PREFIX)" "$(DESTDIR)$(PREFIX)"

# Needs Linux, GNU tar and dpkg-deb.
dist: build
	set -e; for platform in $(PLATFORMS); do \
		case $$platform in linux_*) programs=./cmd/... ;; *) programs=./cmd/tierctl ;; esac; \
		GOOS=$${platform%_*} GOARCH=$${platform#*_} $(GO_BUILD) -o dist/build/$$platform/ $$programs; \
	done
	packaging/dist.sh '$(VERSION)' bin/tierctl $(PLATFORMS)

# Tests the last commit, and what `make dist` left. Needs root, and the tools in .ci/suites/install.sh.
test-install:
	wheels=$$(scripts/wheels.sh) && WHEELS=$$wheels e2e/install/clone.sh
	e2e/install/package.sh
