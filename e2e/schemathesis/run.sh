#!/usr/bin/env bash
# Runs schemathesis against a coordinator and a branch. It makes up commands and URLs, so there is no
# node that could run one, and all of it happens in a network namespace that has only loopback.
set -euo pipefail
here="$(cd "$(dirname "$0")" && pwd)"
bin="$here/../../bin"

if [[ "${1:-}" != --isolated ]]; then
	as_root=()
	((EUID == 0)) || as_root=(--map-root-user)
	exec unshare --net "${as_root[@]}" bash "$0" --isolated
fi
ip link set lo up
if [[ -n "$(ip -oneline link show up | grep -v '^1: lo:')" ]]; then
	echo "This network namespace has more than loopback; run $0 with no argument." >&2
	exit 1
fi

work="$(mktemp -d)"
pids=()
finish() {
	kill "${pids[@]}" 2>/dev/null || true
	wait
	grep --no-filename -v 'msg=audit' "$work"/*.log || true
	rm -rf "$work"
}
trap finish EXIT
cd "$work"
unset "${!TASKTIER_@}" http_proxy HTTP_PROXY all_proxy ALL_PROXY
token=schema-test-token

start() {
	local program=$1 name=$2 port=$3
	shift 3
	TASKTIER_AUTH_TOKEN=$token "$bin/$program" --set "name=$name" --set "data.dir=$work/$name" \
		--set "http.address=127.0.0.1:$port" "$@" >"$name.log" 2>&1 &
	pids+=($!)
	curl --silent --fail --retry 30 --retry-all-errors --retry-delay 1 --output /dev/null "http://127.0.0.1:$port/readyz"
}

check() {
	PYTHONPATH="$here" PYTHONDONTWRITEBYTECODE=1 SCHEMATHESIS_HOOKS=hooks timeout 600 \
		"${SCHEMATHESIS:-schemathesis}" run "http://127.0.0.1:$1/openapi.json" --header "Authorization: Bearer $token" \
		--checks not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance,ignored_auth \
		--phases examples,coverage,fuzzing --max-examples "${EXAMPLES:-30}" --seed "${SEED:-1}" \
		--request-timeout 60 --suppress-health-check all --warnings off "${@:2}"
}

start tiermaster branch 7701 --set tier.kind=branch
start coordinator coordinator 7700 --set tiers.main.urls=http://127.0.0.1:7701
# The coordinator has its link once a drain gets through.
curl --silent --fail --retry 30 --retry-all-errors --retry-delay 1 --output /dev/null --request DELETE \
	--header "Authorization: Bearer $token" "http://127.0.0.1:7700/v1/drain?path=main"

# A stream of events never ends.
check 7700 --exclude-path /v1/events
check 7701
kill -0 "${pids[@]}"
if grep -q level=ERROR ./*.log; then
	echo "A daemon logged an error." >&2
	exit 1
fi
