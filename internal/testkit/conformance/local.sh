#!/bin/sh
# A small cluster manager, for tests. It does what the name that it is run by says.
root=${0%/*} unit=${0%/*}/units/$UNIT_NAME
[ ! -e "$root/down" ] || { echo "the manager is down" >&2; exit 1; }
signal() { [ -e "$unit/ended" ] || kill -s "$1" -- "-$(cat "$unit/group")" 2>/dev/null; }

case ${0##*/}:$UNIT_ACTION in
start:)
  mkdir -p "$root/units" && mkdir "$unit" && cd "$unit" && cp "$UNIT_SCRIPT" script || exit
  trap ': >listed' EXIT
  if [ "$UNIT_CORES" -ge 8 ]; then ln -s "$unit" "$root/whole" -T 2>/dev/null && : >whole || exit 0; fi
  setsid sh -c '
    setsid sh -c "echo \$\$ >group; exec sh script" &
    wait $!
    kill -s KILL -- -$!
    [ ! -e whole ] || rm ../../whole
    : >ended' </dev/null >/dev/null 2>&1 &
  until [ -s group ]; do sleep 0.01; done
  ;;
status: | list:)
  echo "someone-elses-unit in a state of its own"
  for unit in "$root"/units/*; do
    if [ -e "$unit/ended" ]; then state=ended; elif [ -s "$unit/group" ]; then state=running; else state=queued; fi
    [ ! -e "$unit/listed" ] || echo "${unit##*/} $state"
  done
  ;;
stop:withdraw) [ ! -e "$unit/group" ] || exit 75 ;;
stop:term) signal TERM || true ;;
stop:kill) signal KILL || true ;;
stop:remove)
  while [ -s "$unit/group" ] && [ ! -e "$unit/ended" ]; do signal TERM; sleep 0.05; done
  # It leaves the list in one step. Half removed, by a call that was killed, it would pass for running.
  mv "$unit" "$root/removed.$$" 2>/dev/null
  rm -rf "$root/removed.$$"
  ;;
logs:) [ ! -e "$unit/$UNIT_FILE" ] || cat "$unit/$UNIT_FILE" ;;
esac
