# shellcheck shell=bash

# With runc, as the crun of Debian 12 refuses a machine that has both versions of cgroups.
need_podman() { need_packages command:podman:podman command:runc:runc; }
