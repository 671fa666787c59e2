#!/bin/bash
# Runs a command in namespaces of its own, where the only network is loopback and the root of every
# cgroup hierarchy is a new group below the caller's. All that it starts ends with it.
set -euo pipefail

# hierarchies prints the mount point, type and options of each.
hierarchies() { awk '$3 ~ /^cgroup2?$/ { print $2, $3, $4 }' /proc/self/mounts; }

if [[ ${TASKTEST_SANDBOX:-} ]]; then
  ip link set lo up
  # With 127.0.0.1 alone glibc tells Slurm that there is no IPv4, and a kubelet takes no loopback
  # address. This one is reserved for documentation, and goes nowhere but here.
  ip addr add 192.0.2.1/32 dev lo
  hostname localhost
  mounted=$(hierarchies)
  umount --recursive --lazy /sys/fs/cgroup
  [[ $mounted == "/sys/fs/cgroup cgroup2"* ]] || mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
  while read -r point type options; do
    mkdir -p "$point"
    mount -t "$type" -o "$(sed -E 's/,release_agent=[^,]*//' <<<"$options")" "$type" "$point"
  done <<<"$mounted"
  # The servers keep sockets and state at fixed paths.
  for private in /run /var/lib /var/log; do mount -t tmpfs -o mode=755 tmpfs $private; done
  mount --make-rshared /
  # As process 1, this shell reaps orphans.
  "$@" && exit 0
  exit 1
fi

groups=()
while read -r point type options; do
  controller=
  [[ $type == cgroup2 ]] || controller=${point##*/}
  own=$(awk -F: -v c="$controller" '$2 == c || $2 == "name=" c { print $3 }' /proc/self/cgroup)
  group=$point${own%/}/tasktier-backends-$$
  mkdir "$group"
  groups+=("$group")
  if [[ $controller == cpuset ]]; then
    for file in cpuset.cpus cpuset.mems; do cat "$group/../$file" >"$group/$file"; done
  fi
done < <(hierarchies | while read -r line; do [[ -L ${line%% *} ]] || echo "$line"; done)
trap 'find "${groups[@]}" -depth -type d -exec rmdir {} +' EXIT

(
  for group in "${groups[@]}"; do echo $BASHPID >"$group/cgroup.procs"; done
  TASKTEST_SANDBOX=1 exec setpriv --pdeathsig KILL unshare --net --mount --uts --ipc --cgroup --pid --fork --kill-child --mount-proc bash "$0" "$@"
)
