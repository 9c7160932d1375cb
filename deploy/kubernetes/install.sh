#!/bin/sh
# install.sh FOLDER [MEETING_PLACE]
#
# Runs in the image. Puts the library into FOLDER, with the file that pods mount as /etc/ld.so.preload.
set -eu

folder=$1
draft=$folder/.draft
trap 'rm -f "$draft"' EXIT

# A pod starts as soon as a file has its name, and running jobs have the old library mapped. So no file is
# ever written under its final name.
publish() {
  chmod 644 "$draft"
  sync "$draft"
  mv -f -T "$draft" "$folder/$1"
}

# Without a mask it has its mode from the start, so no pod finds it closed.
if [ $# -gt 1 ] && [ ! -d "$2" ]; then (umask 0 && mkdir -m 1777 "$2"); fi

echo /.hbmshim/libhbmshim.so >"$draft"
publish ld.so.preload

cp /usr/local/lib/libhbmshim.so "$draft"
# The loader only warns about a library that it cannot map, and the job would then run without its limit.
if ! complaint=$(LD_PRELOAD=$draft hbmshim --version 2>&1 >/dev/null) || [ -n "$complaint" ]; then
  echo "The library cannot be loaded from this folder. If the node mounts it noexec, choose another" \
    "node.libraryFolder. The loader said: $complaint" >&2
  exit 1
fi
publish libhbmshim.so
echo "Installed $(hbmshim --version)"
