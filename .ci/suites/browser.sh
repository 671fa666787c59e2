#!/usr/bin/env bash
# Checks the dashboard's types, and tests it in headless Chromium against real daemons.
set -euo pipefail

typescript_version=5.9.3
typescript="${TASKTIER_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/tasktier}/typescript"

missing=()
command -v chromium >/dev/null || missing+=(chromium)
command -v npm >/dev/null || missing+=(npm)
if ((${#missing[@]})); then
	as_root=()
	((EUID == 0)) || as_root=(sudo)
	"${as_root[@]}" apt-get update -qq
	"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends \
		fonts-liberation "${missing[@]}" >/dev/null
fi

tsc="$typescript/node_modules/.bin/tsc"
if [[ "$("$tsc" --version 2>/dev/null)" != "Version $typescript_version" ]]; then
	npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$typescript" "typescript@$typescript_version"
fi

make --keep-going check-dashboard test-browser TSC="$tsc"
