#!/bin/bash
# The first process of the test's namespaces. It starts munge and Slurm from the folder that slurm_cluster.py has
# filled, and ends at the end of its input, upon which the kernel ends all the others.
set -eu
folder=$1 prefix=$2

ip link set lo up
# Slurm resolves names only on a machine with an address other than 127.0.0.1.
ip address add 127.0.0.2/8 dev lo
hostname localhost
mount --no-mtab --bind "$prefix" "$folder/prefix"
mount --no-mtab --rbind "$folder" /srv
mount --no-mtab --bind /srv/etc /etc
for private in /run /dev/shm /tmp; do mount --no-mtab -t tmpfs private $private; done
cd /srv
export PATH=/srv/slurm/sbin:$PATH

start_munge() {
  munged --force --key-file=/etc/munge.key --socket=/run/munge.socket --pid-file=/run/munge.pid \
    --seed-file=/run/munge.seed --log-file="/srv/logs/munge-$1" >&2
}

# Each node has its own /run and its own munge, as real ones do.
run_node() {
  mount --no-mtab -t tmpfs -o mode=755 run /run
  start_munge "$1"
  exec slurmd -D -N "$1" -d /srv/slurm/sbin/slurmstepd
}
export -f start_munge run_node

start_munge controller
slurmctld -D &>logs/slurmctld &
for node in n1 n2; do
  unshare --mount bash -ec "run_node $node" &>logs/$node &
done
echo started
read -r || true
