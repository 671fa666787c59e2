#!/bin/bash
# Runs a peer's script as nobody, in namespaces where loopback is the only network. All that it
# starts ends with it. It needs root. Usage: sandbox.sh PEER MEASURE TASKS SLOTS
# For hyperqueue, BENCH_HQ is the path of its program.
set -euo pipefail

if [[ ${BENCH_SCRATCH:-} ]]; then
  ip link set lo up
  # With 127.0.0.1 alone glibc tells Slurm that there is no IPv4.
  ip addr add 127.0.0.2/8 dev lo
  hostname localhost
  cd "$BENCH_SCRATCH"
  # The cache may be in a home that is closed to others.
  mkdir installed
  [[ ! -d $BENCH_CACHE/$1 ]] || mount --bind -o ro "$BENCH_CACHE/$1" installed
  # Without root a peer cannot touch the machine's cgroups.
  setpriv --reuid=nobody --regid=nogroup --clear-groups \
    env -i HOME="$PWD" TMPDIR="$PWD" PATH="$PWD/installed/bin:/usr/bin:/bin:/usr/sbin:/sbin" bash "$1.sh" "${@:2}" && exit
  tail -n 20 ./*.log >&2
  exit 1
fi

((EUID == 0)) || { echo "the peers' namespaces need root; leave the peers out with -peers=" >&2 && exit 2; }
here=$(cd "$(dirname "$0")" && pwd)
[[ $1 == hyperqueue ]] || "$here/install.sh" "$1" >&2
export BENCH_CACHE=${TASKTIER_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/tasktier}/peers
scratch=$(mktemp -d -t tasktier-bench-XXXXXX)
cp "$here"/*.sh "$scratch"
[[ $1 != hyperqueue ]] || cp "$BENCH_HQ" "$scratch/hq"
chmod -R a+rX "$scratch"
chown nobody "$scratch"
BENCH_SCRATCH=$scratch unshare --net --mount --uts --ipc --pid --fork --kill-child --mount-proc bash "$0" "$@" &
trap 'kill -KILL $!; wait; exit 1' INT TERM
trap 'rm -rf "$scratch"' EXIT
wait $!
