#!/usr/bin/env bash
# Files under faults, in S3, and on hosts that share no disk.
set -euo pipefail

cache=${TASKTIER_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/tasktier}
if [[ ! -x $cache/seaweedfs/bin/weed ]]; then
	rm -rf "$cache/seaweedfs"
	micromamba create --yes --quiet --prefix "$cache/seaweedfs" --channel conda-forge seaweedfs=4.18
fi

wheels=$(scripts/wheels.sh)
make test-files WEED="$cache/seaweedfs/bin/weed" WHEELS="$wheels"
