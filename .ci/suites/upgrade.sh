#!/usr/bin/env bash
# A working tree of the latest release is upgraded to this checkout, whose Go API and OpenAPI
# documents must keep all that the release had.
set -euo pipefail

apidiff=golang.org/x/exp/cmd/apidiff@v0.0.0-20261211212107-2c960c75c82f
oasdiff=github.com/oasdiff/oasdiff@v1.39.0
tools=${TASKTIER_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/tasktier}/compat

# This does nothing to a program that is up to date. apidiff must be built by the Go that it reads.
GOBIN=$tools go install "$apidiff"
GOBIN=$tools go install "$oasdiff"
make test-upgrade APIDIFF="$tools/apidiff" OASDIFF="$tools/oasdiff"
