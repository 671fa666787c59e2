#!/usr/bin/env bash
# The runners and providers, against real cluster managers.
set -euo pipefail

scripts/backends/install.sh
make test-backends
