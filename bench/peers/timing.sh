# shellcheck shell=bash
# Waiting and timing, for the peers' scripts to source.
set -euo pipefail
shopt -s inherit_errexit

# await runs a command until it succeeds.
await() {
  local deadline=$((SECONDS + 300))
  until "$@" &>/dev/null; do
    ((SECONDS < deadline)) || { echo "gave up waiting for: $*" >&2 && exit 1; }
    sleep 0.05
  done
}

# timed runs a command, and prints only the seconds that it took.
timed() {
  local began=${EPOCHREALTIME/./}
  "$@" >&2 </dev/null
  echo "$((${EPOCHREALTIME/./} - began))e-6"
}
