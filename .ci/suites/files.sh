#!/usr/bin/env bash
# Files under faults, in S3, and on hosts that share no disk.
set -euo pipefail

cache=${TASKTIER_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/tasktier}
if [[ ! -x $cache/seaweedfs/bin/weed ]]; then
	rm -rf "$cache/seaweedfs"
	micromamba create --yes --quiet --prefix "$cache/seaweedfs" --channel conda-forge seaweedfs=4.18
fi

# The example's set-up uses the python3 on a task's default PATH.
python() { PATH=/usr/local/bin:/usr/bin:/bin python3 "$@"; }
if ! python -c 'import ensurepip' 2>/dev/null; then
	apt-get -qq update
	apt-get -qq -o DPkg::Lock::Timeout=600 install --yes python3-venv
fi
wheels=$cache/sweep/$(python -c 'import sys; print(sys.implementation.cache_tag)')
if ! compgen -G "$wheels/numpy-*.whl" >/dev/null; then
	python -m venv --clear "$cache/sweep/pip"
	"$cache/sweep/pip/bin/pip" download --quiet --only-binary :all: --dest "$wheels" --requirement examples/sweep/requirements.txt
fi
make test-files WEED="$cache/seaweedfs/bin/weed" WHEELS="$wheels"
