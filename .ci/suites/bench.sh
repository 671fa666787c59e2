#!/usr/bin/env bash
# Every benchmark at a hundredth of its size, to show that it still works. No figure is judged.
set -euo pipefail

bench/peers/install.sh
if ! command -v runc >/dev/null || ! command -v strace >/dev/null || ! dpkg -s busybox-static >/dev/null 2>&1; then
	apt-get update -qq
	DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends runc strace busybox-static
fi
make bench BENCH=-quick
