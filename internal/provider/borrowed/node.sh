# Runs a node master, and runs it again if it dies, so that its tasks outlive that.
# Its peons end their tasks and exit once the data directory is gone.
data=$(mktemp -d "${1:-$TASK_DIR}/tasktier.XXXXXX") && chmod 755 "$data" || exit
address=${2:+$POD_IP}
shift 2
set -- "$@" --set "data.dir=$data" ${address:+--set "http.address=[$address]:0"}
stopping= master=
trap 'stopping=yes; kill "$master" 2>/dev/null' TERM
while [ -z "$stopping" ]; do
  "$@" &
  master=$!
  wait "$master"
  code=$?
  # Only a death by signal is worth another try: any other end would come again.
  [ "$code" -gt 128 ] || break
  [ -n "$stopping" ] || sleep 1
done
wait
rm -rf "$data"
exit "$code"
