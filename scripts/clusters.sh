# shellcheck shell=bash
# ./dev test-clusters: the release packages under an old glibc, and under real Slurm, podman, kube-apiserver and Prometheus.

source scripts/clusters/old_systems.sh
source scripts/clusters/slurm.sh
source scripts/clusters/containers.sh
source scripts/clusters/kubernetes.sh

need_cluster_servers() {
  need_python_tools "$PYTEST"
  need_old_systems
  need_slurm
  need_podman
  need_kubernetes
}

command_test_clusters() {
  ((EUID == 0)) || die "these tests start servers and containers in namespaces of their own, which needs root"
  if [[ ${1:-} == --no-build ]]; then
    shift
    need_built bin/hbmshim lib/libhbmshim.so tests/preload/preload_puppet packages
  else
    need_cluster_servers
    command_package "$(uname -m)"
    compile all
  fi
  # Naming the folder as well as a file in it would run all of the folder.
  [[ " $*" == *" tests/clusters/"* ]] || set -- tests/clusters "$@"
  exec "$DEPS/venv/bin/python" -m pytest "$@"
}
