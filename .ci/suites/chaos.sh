#!/usr/bin/env bash
# Real daemons, three replicas a level, under kills, pauses, partitions and full disks.
set -euo pipefail
if ! command -v nft >/dev/null || ! command -v ip >/dev/null; then
	apt-get update -qq
	DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends nftables iproute2
fi
make chaos
