#!/usr/bin/env bash
# Builds a release from git history, once, and prints its directory: the source of that commit, with
# the four programs in bin/. With no argument it is the latest release.
#
#   scripts/release.sh [COMMIT]
set -euo pipefail
cd "$(dirname "$0")/.."

latest=841b92c35b87ffc312187d1506b8ae9125342f3f

if ! commit=$(git rev-parse --quiet --verify "${1:-$latest}^{commit}"); then
	echo "The commit ${1:-$latest} is not in this clone's history. If the clone is shallow, run: git fetch --unshallow" >&2
	exit 1
fi
releases=${TASKTIER_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/tasktier}/releases
mkdir -p "$releases"
dir=$(cd "$releases" && pwd)/$commit

exec 9>"$dir.lock"
flock 9
# The directory gets its name last, so a build that was interrupted is never taken for a whole one.
if [[ ! -d $dir ]]; then
	rm -rf "$dir.partial"
	mkdir "$dir.partial"
	git archive "$commit" | tar -x -C "$dir.partial"
	# With none of the caller's make variables, and a version that tells it from this checkout's.
	MAKEFLAGS= make -C "$dir.partial" build GIT_TAG= GIT_COMMIT="${commit:0:7}" >&2
	mv "$dir.partial" "$dir"
fi
echo "$dir"
