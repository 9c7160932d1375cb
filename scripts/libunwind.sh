# shellcheck shell=bash
# Builds the libunwind that goes inside the library, as .deps/libunwind/ARCHITECTURE/libunwind.a, where
# cmake/Libunwind.cmake looks. The system's own cannot be used: tracer/record/libunwind_probe.c has the reason.

# Takes the architecture, and runs in the new folder.
make_libunwind() {
  need_source_tools
  unpack_debian_source libunwind
  # Without its own handling of exceptions, which would take the place of GCC's.
  quietly env -C work/libunwind ./configure --host="$1-linux-gnu" --with-pic CFLAGS='-O2 -w' \
    --disable-{shared,dependency-tracking,tests,documentation,cxx-exceptions,weak-backtrace,minidebuginfo,zlibdebuginfo}
  make --silent --jobs="$JOBS" -C work/libunwind/src libunwind.la LIBTOOLFLAGS=--silent AR_FLAGS=cr
  local renames=(pipe2=hbmshim_no_pipe syscall=hbmshim_syscall)
  [[ $1 != aarch64 ]] || renames+=(write=hbmshim_write)
  "$1-linux-gnu-objcopy" "${renames[@]/#/--redefine-sym=}" work/libunwind/src/.libs/libunwind.a work/libunwind.a
  "$1-linux-gnu-gcc" -O2 -fPIC -Wall -Wextra -c "$ROOT/tracer/record/libunwind_probe.c" -o work/probe.o
  "$1-linux-gnu-ar" rs work/libunwind.a work/probe.o
  mv work/libunwind.a .
  rm -r sources
}

# Takes the architecture.
need_libunwind() {
  need_made "libunwind/$1" "$(digest_of scripts/libunwind.sh tracer/record/libunwind_probe.c)" \
    "libunwind, from Debian's source" make_libunwind "$1"
}

# In the background, since `set -e` does not hold on the left of `||`.
offer_libunwind() {
  has_command apt-get || return 0
  need_libunwind "$(uname -m)" &
  wait $! || say "going on without libunwind"
}
