#!/usr/bin/env bash
# A clone and the package install, and the commands of the README, the tutorial and docs/install.md
# work. Nothing stays installed, and no service is started.
set -euo pipefail

for program in ip curl openssl python3 systemd-analyze; do
	if ! command -v "$program" >/dev/null; then
		apt-get update -qq
		DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends iproute2 curl openssl python3 systemd
		break
	fi
done
make dist test-install
