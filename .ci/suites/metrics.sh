#!/usr/bin/env bash
# Scrapes and alert rules, checked by promtool. Debian's package is only unpacked: installing it
# would start a server.
set -euo pipefail

dir=${TASKTIER_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/tasktier}/prometheus
promtool=$dir/usr/bin/promtool
if [[ ! -x $promtool ]]; then
	rm -rf "$dir"
	mkdir -p "$dir"
	(
		cd "$dir"
		apt-get -qq download prometheus || { apt-get -qq update && apt-get -qq download prometheus; }
		dpkg-deb --extract prometheus_*.deb .
		rm prometheus_*.deb
	)
fi
make test-metrics PROMTOOL="$promtool"
