#!/usr/bin/env bash
# Installs Slurm, starts a private cluster of two nodes on loopback, and runs test_slurm.py on it.
# The daemons keep all their files in a temporary folder, and end with this script.
set -euo pipefail
cd "$(dirname "$0")"
../../scripts/install-packages munge slurmctld slurmd slurm-client python3:python3
PATH=$PATH:/usr/sbin

state=$(mktemp -d)
daemons=()
stop() {
  if (($? != 0)); then tail -n 20 "$state"/*.log; fi
  for ((i = ${#daemons[@]} - 1; i >= 0; --i)); do
    kill "${daemons[i]}" || true
    wait "${daemons[i]}" || true
  done
  rm -rf "$state"
}
trap stop EXIT

start() {
  "${@:2}" >"$state/$1.log" 2>&1 &
  daemons+=($!)
}

wait_until() {
  for _ in {1..300}; do
    if "$@" 2>/dev/null; then return; fi
    sleep 0.2
  done
  echo "Gave up waiting for: $*" >&2
  return 1
}

both_nodes_are_idle() { [[ $(sinfo --noheader --states=idle --format=%D) == 2 ]]; }

read -r controller_port port1 port2 < <(python3 -c '
import socket
held = [socket.create_server(("127.0.0.1", 0)) for _ in range(3)]
print(*(each.getsockname()[1] for each in held))')

export SLURM_CONF=$state/slurm.conf
cat >"$SLURM_CONF" <<EOF
ClusterName=gemmsmith
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort=$controller_port
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
AuthInfo=socket=$state/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation=$state/controller
SlurmctldPidFile=$state/controller.pid
SlurmdSpoolDir=$state/%n
SlurmdPidFile=$state/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
ReturnToService=2
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
NodeName=node1 NodeAddr=127.0.0.1 Port=$port1 CPUs=1
NodeName=node2 NodeAddr=127.0.0.1 Port=$port2 CPUs=1
PartitionName=all Nodes=ALL Default=YES
EOF

mungekey --create --keyfile="$state/munge.key"
start munge munged --foreground --force --key-file="$state/munge.key" --socket="$state/munge.socket" \
  --pid-file="$state/munge.pid" --seed-file="$state/munge.seed"
wait_until test -S "$state/munge.socket"
start controller slurmctld -D
for node in node1 node2; do start "$node" slurmd -D -N "$node"; done
wait_until both_nodes_are_idle

GEMMSMITH_TEST_SLURM_CONF=$SLURM_CONF python3 -B -m unittest --verbose test_slurm
