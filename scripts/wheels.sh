#!/usr/bin/env bash
# Prints a directory with the wheels that examples/sweep needs, for tests that have no package index.
set -euo pipefail

cache=${TASKTIER_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/tasktier}/sweep
# The example's set-up uses the python3 on a task's default PATH.
python() { PATH=/usr/local/bin:/usr/bin:/bin python3 "$@"; }
if ! python -c 'import ensurepip' 2>/dev/null; then
	apt-get -qq update
	apt-get -qq -o DPkg::Lock::Timeout=600 install --yes python3-venv
fi >&2
wheels=$cache/$(python -c 'import sys; print(sys.implementation.cache_tag)')
if ! compgen -G "$wheels/numpy-*.whl" >/dev/null; then
	python -m venv --clear "$cache/pip"
	"$cache/pip/bin/pip" download --quiet --only-binary :all: --dest "$wheels" --requirement examples/sweep/requirements.txt
fi >&2
echo "$wheels"
