#!/usr/bin/env bash
# The Python package, as a wheel, against real daemons; and Snakemake and Dask on top of them.
set -euo pipefail

venv="${TASKTIER_CACHE:?run this from .ci/run}/python"

if ! python3 -c 'import ensurepip' 2>/dev/null; then
	apt-get update -qq
	apt-get install -y -qq python3-venv
fi
[[ -x "$venv/bin/pip" ]] || python3 -m venv --clear "$venv"
"$venv/bin/pip" install --quiet --requirement python/tests/requirements.txt
make test-python VENV="$venv"
