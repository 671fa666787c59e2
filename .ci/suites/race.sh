#!/usr/bin/env bash
# The race detector, on the tests and on the daemons that they start. It needs a C compiler.
set -euo pipefail

if ! command -v gcc >/dev/null || [[ ! -e /usr/include/stdlib.h ]]; then
	apt-get update -qq
	DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends gcc libc6-dev
fi
make test-race
