# shellcheck shell=bash
# What tests/clusters/old_system.py makes its systems of: the glibc of AlmaLinux 8 and of CentOS 7, and programs that
# run on both. Debian has neither.

need_old_systems() {
  local folder=$DEPS/old-systems version
  need_packages command:bwrap:bubblewrap
  [[ ! -e $folder/ready ]] || return 0
  has_command micromamba || {
    say "there is no micromamba; the tests under an old glibc will be skipped"
    return
  }
  say "installing into .deps/old-systems with micromamba: glibc 2.28 and 2.17, Python, bash and coreutils"
  rm -rf "$folder"
  local create=(env CONDA_OVERRIDE_GLIBC=2.17 micromamba create -y -q --no-pyc --override-channels -c conda-forge)
  for version in 2.28 2.17; do "${create[@]}" --no-deps -p "$folder/$version" "sysroot_linux-64=$version"; done
  "${create[@]}" -p "$folder/programs" python=3.10 bash coreutils libstdcxx
  ln -sf bash "$folder/programs/bin/sh"
  touch "$folder/ready"
}
