# shellcheck shell=bash
# Debian's Slurm and munge, for tests/clusters/test_slurm.py.

# The packages that hold daemons are only unpacked, into .deps/slurm, since installing them would enable their services.
need_slurm() {
  local plugins=slurm-wlm-basic-plugins version
  need_packages command:ip:iproute2 command:nsenter:util-linux library:libreadline.so.8:libreadline8 \
    library:liblz4.so.1:liblz4-1 library:libgcrypt.so.20:libgcrypt20 library:libpam.so.0:libpam0g
  [[ $(dpkg-query --show --showformat='${db:Status-Status}' $plugins 2>/dev/null) == installed ]] || apt_install $plugins
  # A daemon loads only plug-ins of its own version.
  version=$(dpkg-query --show --showformat='${Version}' $plugins)
  need_made slurm "$version" "Slurm $version and munge, from Debian's packages" \
    unpack_debian_packages "$(dpkg --print-architecture)" {slurmctld,slurmd,slurm-client}="$version" munge
}
