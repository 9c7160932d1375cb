# shellcheck shell=bash
# The servers of tests/clusters/test_kubernetes.py and test_dashboard.py, which look in .deps/kubernetes
# and then on PATH.

# Debian 12 has neither. Each is one program that needs only the C library.
KUBERNETES_FROM_CONDA=(kubernetes-server=1.34.3 kubernetes-helm=4.2.0)

# These are only unpacked: installing them would start servers on the machine.
KUBERNETES_FROM_DEBIAN=(etcd-server prometheus)

make_kubernetes() {
  micromamba create -y -q --no-deps -p "$PWD/usr" --override-channels -c conda-forge "${KUBERNETES_FROM_CONDA[@]}"
}

need_kubernetes() {
  need_packages command:ip:iproute2 command:openssl:openssl
  if has_command apt-get; then
    need_made kubernetes/debian "${KUBERNETES_FROM_DEBIAN[*]}" "Debian's ${KUBERNETES_FROM_DEBIAN[*]}" \
      unpack_debian_packages "$(dpkg --print-architecture)" "${KUBERNETES_FROM_DEBIAN[@]}"
  else
    say "there is no apt-get; the tests use etcd and prometheus from PATH, or are skipped"
  fi
  if has_command micromamba; then
    need_made kubernetes/conda "${KUBERNETES_FROM_CONDA[*]}" "${KUBERNETES_FROM_CONDA[*]}, with micromamba" make_kubernetes
  else
    say "there is no micromamba; the tests use kube-apiserver and helm from PATH, or are skipped"
  fi
}
