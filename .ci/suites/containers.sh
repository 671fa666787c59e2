#!/usr/bin/env bash
# Tasks in runc, with images from Debian's registry. That package is only unpacked: installing it
# would start a server.
set -euo pipefail

if ! command -v runc >/dev/null || ! dpkg -s busybox-static >/dev/null 2>&1; then
	apt-get update -qq
	DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends runc busybox-static
fi
dir=${TASKTIER_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/tasktier}/registry
if [[ ! -x $dir/usr/bin/docker-registry ]]; then
	rm -rf "$dir"
	mkdir -p "$dir"
	(
		cd "$dir"
		apt-get -qq download docker-registry || { apt-get -qq update && apt-get -qq download docker-registry; }
		dpkg-deb --extract docker-registry_*.deb .
		rm docker-registry_*.deb
	)
fi
PATH=$dir/usr/bin:$PATH make test-containers
