#!/usr/bin/env bash
# Run a command beside a one-node SLURM that lives only as long as it does: slurm.sh COMMAND...
# Needs root, and Debian's slurm-wlm, munge and iproute2. The daemons get a network, mounts and
# process tree of their own, so they see only loopback and the machine's own SLURM is not touched.
set -euo pipefail
if [ -z "${INSIDE_TEST_CLUSTER:-}" ]; then
    INSIDE_TEST_CLUSTER=1 exec unshare --net --mount --uts --pid --fork --mount-proc bash "$0" "$@"
fi

hostname localhost
ip link set lo up
# The daemons cannot resolve a name while 127.0.0.1 is the only address.
ip address add 127.0.0.2/8 dev lo
# Job steps drop SLURM_CONF, so the config must stand in its usual place.
for folder in /etc/slurm /etc/munge /run /var/lib/slurm; do
    mount -t tmpfs -o mode=755 none "$folder"
done
state=/var/lib/slurm

cat >/etc/slurm/slurm.conf <<CONF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldLogFile=$state/controller.log
SlurmdLogFile=$state/node.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
ReturnToService=2
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000 State=UNKNOWN
PartitionName=main Nodes=ALL Default=YES MaxTime=INFINITE State=UP
CONF

mkdir /run/munge
mungekey --create --keyfile /etc/munge/munge.key
munged --force --log-file $state/munge.log --seed-file $state/munge.seed
slurmctld
slurmd
for _ in $(seq 60); do
    [ "$(sinfo --noheader --format %t 2>/dev/null)" = idle ] && exec "$@"
    sleep 0.5
done
tail $state/*.log >&2
exit 1
