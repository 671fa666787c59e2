# Slurm sends SIGTERM to the batch script alone, so this passes it on, once, to the rest of the job.
trap 'trap "" TERM; kill -s TERM 0' TERM
trap 'kill -s KILL 0' USR2
# A shell would have a background command, and so the task, ignore these two.
set -- env --default-signal=INT,QUIT
"$@" true 2>/dev/null || set --
"$@" /bin/sh script &
code=143
while kill -0 $! 2>/dev/null; do wait $!; code=$?; done
wait $!
again=$?
[ $again = 127 ] || code=$again
exit $code
