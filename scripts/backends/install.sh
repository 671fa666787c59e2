#!/bin/bash
# Installs the servers that `make test-backends` runs, and prints nothing when they are there.
# It needs root, Debian 12 or later, and micromamba. Usage: install.sh [kubernetes|slurm|yarn|moto]...
set -euo pipefail

cache=${TASKTIER_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/tasktier}/backends
here=$(cd "$(dirname "$0")" && pwd)

# debian installs the packages that are missing. Their services are not started now, but Debian
# enables them for the next boot, so this is for a machine that is meant for tests.
debian() {
  local missing=()
  for package in "$@"; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  apt-get -qq update
  DEBIAN_FRONTEND=noninteractive RUNLEVEL=1 SYSTEMD_OFFLINE=1 \
    apt-get -qq -y -o DPkg::Lock::Timeout=300 install --no-install-recommends "${missing[@]}"
}

kubernetes() {
  debian iproute2 openssl containerd runc containernetworking-plugins busybox-static
  [[ -e $cache/kubernetes/installed ]] && return
  rm -rf "$cache/kubernetes"
  micromamba create -q -y -p "$cache/kubernetes" -c conda-forge kubernetes-server=1.34 kubernetes-client=1.34 etcd
  touch "$cache/kubernetes/installed"
}

slurm() {
  debian iproute2 slurmctld slurmd slurm-client munge
}

yarn() {
  debian iproute2
  command -v mvn >/dev/null || debian maven default-jre-headless
  cmp -s "$here/hadoop.xml" "$cache/yarn/pom.xml" && return
  rm -rf "$cache/yarn"
  mkdir -p "$cache/yarn"
  mvn -q -B -f "$here/hadoop.xml" dependency:copy-dependencies -DincludeScope=runtime -DoutputDirectory="$cache/yarn/lib"
  cp "$here/hadoop.xml" "$cache/yarn/pom.xml"
}

moto() {
  [[ -e $cache/moto/installed ]] && return
  rm -rf "$cache/moto"
  micromamba create -q -y -p "$cache/moto" -c conda-forge moto=5.1 flask flask-cors
  touch "$cache/moto/installed"
}

(($#)) || set -- kubernetes slurm yarn moto
mkdir -p "$cache"
for manager in "$@"; do
  case $manager in
    kubernetes | slurm | yarn | moto) "$manager" ;;
    *) echo "install.sh: no such manager: $manager; name kubernetes, slurm, yarn or moto" >&2 && exit 2 ;;
  esac
done
