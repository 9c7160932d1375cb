# shellcheck shell=bash
# Makes .deps/sysroot/ARCHITECTURE, with which Debian's GCC links binaries that run on an old glibc. They have the
# same machine code as any other build, and GCC's unwinder, which a thread's cancellation needs. cmake/Sysroot.cmake
# uses the folder.
#
#   lib/      stubs with the symbols of that glibc
#   bundled/  libdw.so.1, which is under the LGPL and so stays a file of its own
#   sources/  Debian's source package of that

OLDEST_GLIBC=2.17
# Zig can write the stubs of every glibc.
ZIG=ziglang==0.16.0

# These functions take the architecture, and run in the new folder.

make_glibc_stubs() {
  local name
  pip_install --no-compile --only-binary :all: --target work/zig "$ZIG"
  echo 'int main(void) { return 0; }' >work/empty.c
  work/zig/ziglang/zig build-exe work/empty.c -target "$1-linux-gnu.$OLDEST_GLIBC" -lc -fPIE -OReleaseFast \
    -fno-compiler-rt -fno-ubsan-rt -femit-bin=work/empty --cache-dir work/cache --global-cache-dir work/cache
  cp work/cache/o/*/{lib*.so.?,libc_nonshared.a,Scrt1.o} lib/
  for name in dl ld m pthread rt util; do ln -s "$(basename lib/"lib$name".so.?)" "lib/lib$name.so"; done

  "$1-linux-gnu-gcc" -O2 -fPIC -fvisibility=hidden -ffunction-sections -Wall -Wextra \
    -c "$ROOT/packaging/newer_than_glibc.c" -o work/newer.o
  "$1-linux-gnu-ar" rs lib/libc_nonshared.a work/newer.o
  # Since glibc 2.34, which Debian's static libraries assume, libc has what the others had.
  echo 'GROUP(libc.so.6 libc_nonshared.a libpthread.so.0 AS_NEEDED(libdl.so.2 librt.so.1 libld.so))' >lib/libc.so
}

# One file with libelf and zlib, and without libdwfl and the back ends for processors, which the command does not call.
make_libdw() (
  local sysroot=$PWD flags=(-B"$PWD/lib" -L"$DEPS/$1/usr/lib/$1-linux-gnu")
  cd work/elfutils || exit
  quietly ./configure --host="$1-linux-gnu" --disable-silent-rules --disable-{dependency-tracking,debuginfod,libdebuginfod,nls} \
    --disable-symbol-versioning --without-{bzlib,lzma,zstd} CFLAGS='-O1 -fPIC -w' LDFLAGS="${flags[1]}"
  make --silent --jobs="$JOBS" -C lib libeu.a
  make --silent --jobs="$JOBS" -C libelf libelf.a
  make --silent -C libebl eblclosebackend.o
  # Link-time optimisation drops the branches for libdwfl's modules.
  make --silent -C libdwelf dwelf_elf_gnu_{build_id,debuglink}.o dwelf_dwarf_gnu_debugaltlink.o CFLAGS='-O2 -fPIC -w -flto'
  make --silent --jobs="$JOBS" -C libdw libdw.a libdw_a_LIBADD= libdw_a_DEPENDENCIES=
  local functions
  mapfile -t functions < <(grep -oP '\bX\(\K(g?elf|dwarf|dwelf)_\w+' "$ROOT/tracer/read/libdw.h")
  echo "{ global: ${functions[*]/%/;} local: *; };" >exports.map
  "$1-linux-gnu-gcc" -shared -s "${flags[@]}" -o "$sysroot/bundled/libdw.so.1" -Wl,-soname,libdw.so.1,-z,defs \
    -Wl,--version-script=exports.map,--gc-sections "${functions[@]/#/-Wl,--require-defined=}" \
    libdwelf/*.o libebl/*.o libdw/libdw.a libelf/libelf.a lib/libeu.a -l:libz.a
)

make_sysroot() {
  need_source_tools
  mkdir bundled lib
  make_glibc_stubs "$1"
  unpack_debian_source elfutils
  make_libdw "$1"
}

# Takes the architecture.
need_sysroot() {
  need_made "sysroot/$1" "$(digest_of scripts/sysroot.sh packaging/newer_than_glibc.c tracer/read/libdw.h)" \
    "stubs of glibc $OLDEST_GLIBC, and libdw from Debian's source" make_sysroot "$1"
}
