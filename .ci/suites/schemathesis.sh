#!/usr/bin/env bash
# Generated requests get no 5xx, and no reply that is off its schema.
set -euo pipefail

version=4.32.5
venv="${TASKTIER_CACHE:?run this from .ci/run}/schemathesis"

if ! command -v ip >/dev/null || ! command -v curl >/dev/null || ! python3 -c 'import ensurepip' 2>/dev/null; then
	apt-get update -qq
	apt-get install -y -qq iproute2 curl python3-venv
fi
if [[ "$("$venv/bin/schemathesis" --version 2>/dev/null)" != *" $version" ]]; then
	python3 -m venv --clear "$venv"
	"$venv/bin/pip" install --quiet "schemathesis==$version"
fi
make test-schema SCHEMATHESIS="$venv/bin/schemathesis"
