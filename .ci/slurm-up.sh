#!/usr/bin/env bash
# Throwaway single-host SLURM for tests: no systemd, no cgroups, daemons on loopback. Run as root.
#   apt-get install --no-install-recommends slurmctld slurmd slurm-client munge
#   slurm-up.sh start && . "${SLURM_TEST_DIR:-/tmp/hpcluq-slurm}/env"
#   slurm-up.sh stop
# Settings: SLURM_TEST_DIR, SLURM_TEST_NODES (2), SLURM_TEST_CPUS (4 a node), SLURM_TEST_PORT (16817).
set -euo pipefail
D=${SLURM_TEST_DIR:-/tmp/hpcluq-slurm}
NODES=${SLURM_TEST_NODES:-2} CPUS=${SLURM_TEST_CPUS:-4} PORT=${SLURM_TEST_PORT:-16817}
ALL=$((NODES + 6))
export SLURM_CONF=$D/slurm.conf PATH=$PATH:/usr/sbin

# A pid file counts only while its process still names our directory on its command line.
alive() { local p; p=$(cat "$1" 2>/dev/null) && [ -n "$p" ] && grep -qsaF "$D/" "/proc/$p/cmdline"; }

stop() {
    if alive "$D/run/slurmctld.pid"; then
        squeue -ah -o %F | sort -u | xargs -r scancel || true
        for _ in $(seq 100); do [ -z "$(squeue -ah)" ] && break; sleep 0.2; done
    fi
    for f in "$D"/run/slurmd-*.pid "$D/run/slurmctld.pid" "$D/run/munged.pid"; do
        alive "$f" || continue
        kill "$(cat "$f")"
        for _ in $(seq 100); do alive "$f" || break; sleep 0.1; done
        if alive "$f"; then kill -9 "$(cat "$f")"; fi
    done
}

start() {
    local host; host=$(hostname -s)
    # NoInAddrAny binds to whatever the host name resolves to.
    getent ahostsv4 "$(hostname)" | awk 'NR==1 {ok = $1 ~ /^127\./} END {exit !ok}' ||
        { echo "host name must resolve to loopback" >&2; exit 1; }
    stop
    if [ -e "$SLURM_CONF" ]; then rm -rf "$D"/{run,state,spool,log}; fi
    mkdir -p "$D"/{run,state,spool,log}
    (umask 077; head -c 128 /dev/urandom >"$D/run/munge.key")
    cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=$PORT
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
# MPICH names its shared memory after the job, so a job must not reuse the number of one that was killed earlier.
FirstJobId=$(($(date +%s) % 60000 * 1000 + 1))
SlurmUser=root
AuthType=auth/munge
# A requeued job waits cred_expire seconds (default 120) before it may start again.
AuthInfo=socket=$D/run/munge.sock,cred_expire=10
StateSaveLocation=$D/state
SlurmdSpoolDir=$D/spool/%n
# One TmpFS a node, or srun --mpi=pmix collides across the fake nodes.
TmpFS=$D/spool/%n
SlurmctldPidFile=$D/run/slurmctld.pid
SlurmdPidFile=$D/run/slurmd-%n.pid
SlurmctldLogFile=$D/log/slurmctld.log
SlurmdLogFile=$D/log/slurmd-%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
JobCompType=jobcomp/filetxt
JobCompLoc=$D/log/jobcomp.txt
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=1000
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
MpiDefault=none
MailProg=/bin/true
ReturnToService=2
KillWait=5
MaxArraySize=8
PartitionName=debug Nodes=n[1-$NODES] Default=YES MaxTime=INFINITE State=UP
# More nodes, for the tests that run beside the others, and for sites of other kinds.
PartitionName=aside Nodes=n[$((NODES + 1))-$ALL] Hidden=YES MaxTime=INFINITE State=UP
PartitionName=whole Nodes=n[1-$NODES] OverSubscribe=EXCLUSIVE MaxTime=INFINITE State=UP
PartitionName=short Nodes=n[1-$NODES] MaxTime=1 State=UP
CONF
    for i in $(seq "$ALL"); do
        echo "NodeName=n$i NodeHostname=$host NodeAddr=127.0.0.1 Port=$((PORT + i)) CPUs=$CPUS RealMemory=8000"
    done >>"$SLURM_CONF"
    echo "export SLURM_CONF=$SLURM_CONF HPCLUQ_TEST_SLURM=1" >"$D/env"

    munged --key-file="$D/run/munge.key" --socket="$D/run/munge.sock" --pid-file="$D/run/munged.pid" \
        --seed-file="$D/run/munge.seed" --log-file="$D/log/munged.log"
    slurmctld -c -f "$SLURM_CONF"
    for i in $(seq "$ALL"); do mkdir -p "$D/spool/n$i"; slurmd -N "n$i" -f "$SLURM_CONF"; done
    for _ in $(seq 100); do
        [ "$(sinfo -hN -p debug,aside -o %t | grep -cx idle)" = "$ALL" ] && { sinfo; return; }
        sleep 0.2
    done
    tail -n 15 "$D"/log/*.log >&2; stop; exit 1
}

case ${1:-} in start | stop) "$1" ;; *) echo "usage: $0 start|stop" >&2; exit 2 ;; esac
