# shellcheck shell=bash
# Starts Slurm with no delays in its scheduler. `rate` times job steps within one allocation, which
# skip the queue and are its fastest way to run many tasks. `latency` times each of some sruns.
source timing.sh
measure=$1 tasks=$2 slots=$3

export SLURM_CONF=$PWD/slurm.conf
cat >"$SLURM_CONF" <<END
ClusterName=bench
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=nobody
SlurmdUser=nobody
AuthInfo=socket=$PWD/munge.sock
MailProg=/bin/true
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool
SlurmctldPidFile=$PWD/slurmctld.pid
SlurmdPidFile=$PWD/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
NodeName=localhost NodeAddr=127.0.0.1 CPUs=$slots
PartitionName=all Nodes=ALL Default=YES
END
mkdir state spool
mungekey --keyfile=munge.key
munged --foreground --key-file=munge.key --socket="$PWD/munge.sock" --pid-file=munge.pid --seed-file=munge.seed &>munged.log &
await test -S munge.sock
slurmctld -D &>slurmctld.log &
await grep -q 'Running as primary' slurmctld.log
slurmd -D &>slurmd.log &
idle() { [[ $(sinfo --noheader --format=%t) == idle ]]; }
await idle

case $measure in
  rate) timed salloc --quiet --ntasks="$slots" sh -c "seq $tasks | xargs -P$slots -I{} srun --quiet --ntasks=1 --exact /bin/true" ;;
  latency) for ((i = 0; i < tasks; i++)); do timed srun --quiet --ntasks=1 /bin/true; done ;;
esac
