#!/bin/bash
# Installs the peers that `make bench` measures beside Tasktier, and prints nothing when they are there.
# It needs root, Debian 12 or later, and micromamba. Usage: install.sh [slurm|nomad]...
set -euo pipefail

cache=${TASKTIER_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/tasktier}/peers
here=$(cd "$(dirname "$0")" && pwd)

slurm() { "$here/../../scripts/backends/install.sh" slurm; }

nomad() {
  [[ -e $cache/nomad/installed ]] && return
  rm -rf "$cache/nomad"
  micromamba create -q -y -p "$cache/nomad" -c conda-forge nomad=1.11.3
  touch "$cache/nomad/installed"
}

(($#)) || set -- slurm nomad
mkdir -p "$cache"
for peer in "$@"; do
  case $peer in
    slurm | nomad) "$peer" ;;
    *) echo "install.sh: no such peer: $peer; name slurm or nomad" >&2 && exit 2 ;;
  esac
done
