# shellcheck shell=bash
# What tests/clusters/old_system.py makes its systems of: the glibc of AlmaLinux 8 and of CentOS 7, and programs that
# run on both. Debian has neither.

make_old_systems() {
  local create=(env CONDA_OVERRIDE_GLIBC=2.17 micromamba create -y -q --no-pyc --override-channels -c conda-forge) version
  for version in 2.28 2.17; do "${create[@]}" --no-deps -p "$PWD/$version" "sysroot_linux-64=$version"; done
  "${create[@]}" -p "$PWD/programs" python=3.10 bash coreutils libstdcxx
  ln -sf bash programs/bin/sh
}

need_old_systems() {
  need_packages command:bwrap:bubblewrap
  has_command micromamba || {
    say "there is no micromamba; the tests under an old glibc will be skipped"
    return
  }
  need_made old-systems "$(digest_of scripts/clusters/old_systems.sh)" \
    "glibc 2.28 and 2.17, Python, bash and coreutils, with micromamba" make_old_systems
}
