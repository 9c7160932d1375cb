# shellcheck shell=bash
# The servers of tests/clusters/test_kubernetes.py and test_dashboard.py, which look in .deps/kubernetes/bin
# and then on PATH.

# Debian 12 has neither. Each is one program that needs only the C library.
KUBERNETES_FROM_CONDA=(kubernetes-server=1.34.3 kubernetes-helm=4.2.0)

# Takes a program and its package, which is only unpacked: installing it would start a server on the machine.
need_unpacked_server() {
  local program=$1 package=$2 folder
  if has_command "$program" || [[ -x $DEPS/kubernetes/bin/$program ]]; then return; fi
  has_command apt-get || {
    say "there is no $program; the tests that need it will be skipped"
    return
  }
  say "unpacking Debian's $package into .deps/kubernetes"
  folder=$(mktemp -d)
  local download=(env -C "$folder" apt-get download -qq -o APT::Sandbox::User=root "$package")
  "${download[@]}" || {
    apt-get update -qq || true
    "${download[@]}" || die "could not download $package"
  }
  dpkg-deb --extract "$folder"/*.deb "$folder/files"
  install -D -t "$DEPS/kubernetes/bin" "$folder/files/usr/bin/$program"
  rm -rf "$folder"
}

need_kubernetes() {
  need_packages command:ip:iproute2 command:openssl:openssl
  need_unpacked_server etcd etcd-server
  need_unpacked_server prometheus prometheus

  local pins=$DEPS/kubernetes/pins environment=$DEPS/kubernetes/conda
  if [[ -f $pins && $(<"$pins") == "${KUBERNETES_FROM_CONDA[*]}" ]]; then return; fi
  has_command micromamba || {
    say "there is no micromamba; the tests of Kubernetes use kube-apiserver and helm from PATH, or are skipped"
    return
  }
  say "installing into .deps/kubernetes with micromamba: ${KUBERNETES_FROM_CONDA[*]}"
  rm -rf "$environment"
  micromamba create -y -q --no-deps -p "$environment" --override-channels -c conda-forge \
    "${KUBERNETES_FROM_CONDA[@]}" || die "micromamba could not install ${KUBERNETES_FROM_CONDA[*]}"
  mkdir -p "$DEPS/kubernetes/bin"
  ln -sf ../conda/bin/{kube-apiserver,helm} "$DEPS/kubernetes/bin"
  echo "${KUBERNETES_FROM_CONDA[*]}" >"$pins"
}
