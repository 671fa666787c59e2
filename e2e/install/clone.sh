#!/usr/bin/env bash
# Installs a clone of the last commit in both ways, and follows the README and the tutorial.
set -euo pipefail
. e2e/install/sandbox.sh
sandbox

export GOCACHE=$(go env GOCACHE) GOMODCACHE=$(go env GOMODCACHE) HOME=$work/home
mkdir "$HOME" "$work/tutorial"
git -c safe.directory='*' clone --quiet "file://$PWD" "$work/clone"
cd "$work/clone"
# There is no package index in here.
cp -r "${WHEELS:?name what scripts/wheels.sh prints}" examples/sweep/wheels
sed -i '1i --no-index\n--find-links wheels' examples/sweep/requirements.txt

# .ci/run runs these two targets itself. Here they need only exist.
make() {
	case $1 in
	demo | test) command make --dry-run "$@" ;;
	*) command make "$@" ;;
	esac
}
export -f make
follow README.md
grep -qx hello "$work/printed" || fail "the README's first task printed nothing"
[[ $(find examples/sweep/results -name model.npz | wc -l) == 50 ]] || fail "the README's sweep did not bring back 50 models"
GOBIN=$work/gobin go install ./cmd/...

cd "$work/tutorial"
rm -rf "$work/clone"
runs_a_task "$work/gobin"
PATH=$HOME/.local/bin:$PATH follow "$HOME/.local/share/doc/tasktier/docs/tutorial.md"
echo "The clone installs, and its README and tutorial hold."
