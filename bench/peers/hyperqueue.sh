# shellcheck shell=bash
# HyperQueue has only the measure `rate`. It prints the seconds of one array in each of the forms that
# bench/rate.go names, in that order, each on a server and a worker of its own.
set -euo pipefail
source timing.sh
tasks=$2 slots=$3

form() (
  mkdir "$1" && cd "$1"
  export HQ_SERVER_DIR=$PWD/server
  # shellcheck disable=SC2086 # The options are words.
  ../hq server start --host localhost $2 &>>../hyperqueue.log &
  await ../hq server info
  ../hq worker start --cpus "$slots" --detect-resources none &>>../hyperqueue.log &
  # The worker has joined once this has run. A wait fails if any task did.
  ../hq submit --wait --stdout none --stderr none /bin/true &>>../hyperqueue.log
  timed ../hq submit --wait --array "1-$tasks" "${@:3}" /bin/true 2>>../hyperqueue.log
  ../hq server stop &>>../hyperqueue.log
  wait
)

form files ''
form silent '' --stdout none --stderr none
form stream '' --stream stream
form journal '--journal journal' --stream stream
