tt_cause=own tt_timer=
trap 'tt_cause=stopped' TERM
mkdir -p work || exit

if [ "$tt_timeout" != 0.000 ]; then
  (
    trap 'kill -s KILL $!; exit' USR1
    trap '' TERM
    sleep "$tt_timeout" &
    wait $!
    : >timeout
    # The default is a group that exists only if the manager made this script its leader.
    kill -s TERM -- "$tt_all" || kill -s TERM "$(cat pid)"
    sleep "$tt_grace" &
    wait $!
    kill -s KILL "$(cat pid)"
  ) </dev/null >/dev/null 2>&1 &
  tt_timer=$!
fi

# A status of 128+N may be an exit or signal N. Only for a signal does a shell print a notice.
tt_code=143
if [ $tt_cause = own ]; then
  { "$@" /bin/sh launch "$PWD" "$tt_out"; tt_code=$?; } 2>notice
fi
tt_how="exit $tt_code"
if [ "$tt_code" -gt 128 ] && [ -s notice ]; then tt_how="signal $((tt_code - 128))"; fi
if [ -e timeout ]; then tt_cause=timeout; elif [ -e unstarted ]; then tt_cause=unstarted; fi
tt_verdict="tasktier-end 1 $tt_cause $tt_how"
trap '' TERM

if [ -n "$tt_timer" ]; then
  kill -s USR1 "$tt_timer"
  wait "$tt_timer"
fi 2>/dev/null
kill -s TERM -- "$tt_all" 2>/dev/null
echo "$tt_verdict" >"$tt_out/end"
if [ "$tt_cause" != own ] && [ "$tt_code" = 0 ]; then tt_code=143; fi
