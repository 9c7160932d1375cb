# shellcheck shell=bash
# Makes .deps/sysroot/ARCHITECTURE, with which Debian's GCC links binaries that run on an old glibc. They have the
# same machine code as any other build, and GCC's unwinder, which a thread's cancellation needs. cmake/Sysroot.cmake
# uses the folder.
#
#   lib/      stubs with the symbols of that glibc, and libunwind.a
#   bundled/  libdw.so.1, which is under the LGPL and so stays a file of its own
#   sources/  Debian's source packages of those two
#   notices/  their licence texts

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

unpack_sources() {
  local package
  mkdir -p work/apt/lists/partial
  # shellcheck disable=SC2016 # the dollars are apt's
  apt-get indextargets --no-release-info --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Created-By: Packages' \
    'Component: main' | grep -F " $(source /etc/os-release && echo "$VERSION_CODENAME")" | sort -u >work/apt/sources.list
  local apt=(env -C sources apt-get -qq -o "APT::Sandbox::User=$(id -un)" -o Dir::Cache="$PWD/work/apt"
    -o Dir::Etc::SourceList="$PWD/work/apt/sources.list" -o Dir::Etc::SourceParts=/dev/null
    -o Dir::State::Lists="$PWD/work/apt/lists")
  "${apt[@]}" update || say "apt-get update failed; trying with the lists at hand"
  "${apt[@]}" source --download-only elfutils libunwind || die "could not download the sources of elfutils and libunwind"
  for package in elfutils libunwind; do
    dpkg-source -q --no-check --no-copy --extract sources/"$package"_*.dsc "work/$package"
    cp "work/$package/debian/copyright" "notices/$package"
  done
}

# Without its own handling of exceptions, which would take the place of GCC's.
make_libunwind() (
  cd work/libunwind || exit
  ./configure --quiet --host="$1-linux-gnu" --disable-{shared,dependency-tracking,tests,documentation} \
    --disable-{cxx-exceptions,weak-backtrace,minidebuginfo,zlibdebuginfo} --with-pic CFLAGS='-O2 -w'
  make --silent --jobs="$JOBS" -C src libunwind.la LIBTOOLFLAGS=--silent ARFLAGS=cr
  cp src/.libs/libunwind.a ../../lib/
)

# One file with libelf and zlib, and without libdwfl and the back ends for processors, which the command does not call.
make_libdw() (
  local sysroot=$PWD flags=(-B"$PWD/lib" -L"$DEPS/$1/usr/lib/$1-linux-gnu")
  cd work/elfutils || exit
  ./configure --quiet --host="$1-linux-gnu" --disable-silent-rules --disable-{dependency-tracking,debuginfod,libdebuginfod,nls} \
    --disable-symbol-versioning --without-{bzlib,lzma,zstd} CFLAGS='-O1 -fPIC -w' LDFLAGS="${flags[1]}"
  make --silent --jobs="$JOBS" -C lib libeu.a
  make --silent --jobs="$JOBS" -C libelf libelf.a
  make --silent -C libebl eblclosebackend.o
  # Link-time optimisation drops the branches for libdwfl's modules.
  make --silent -C libdwelf dwelf_elf_gnu_{build_id,debuglink}.o dwelf_dwarf_gnu_debugaltlink.o CFLAGS='-O2 -fPIC -flto'
  make --silent --jobs="$JOBS" -C libdw libdw.a libdw_a_LIBADD= libdw_a_DEPENDENCIES=
  local functions
  mapfile -t functions < <(grep -oP '\bX\(\K(g?elf|dwarf|dwelf)_\w+' "$ROOT/tracer/read/libdw.h")
  echo "{ global: ${functions[*]/%/;} local: *; };" >exports.map
  "$1-linux-gnu-gcc" -shared -s "${flags[@]}" -o "$sysroot/bundled/libdw.so.1" -Wl,-soname,libdw.so.1,-z,defs \
    -Wl,--version-script=exports.map,--gc-sections "${functions[@]/#/-Wl,--require-defined=}" \
    libdwelf/*.o libebl/*.o libdw/libdw.a libelf/libelf.a lib/libeu.a -l:libz.a
)

need_sysroot_tools() {
  need_packages command:dpkg-source:dpkg-dev command:m4:m4 command:bzip2:bzip2 command:pkg-config:pkgconf
  need_venv
}

# Takes the architecture. The folder is made again when its recipe has changed.
need_sysroot() {
  local target=$DEPS/sysroot/$1 recipe
  recipe=$(cat "$ROOT"/{scripts/sysroot.sh,packaging/newer_than_glibc.c,tracer/read/libdw.h} | sha256sum)
  [[ -r $target/recipe && $(<"$target/recipe") == "$recipe" ]] && return
  has_command apt-get || die "release packages are built on Debian 12, from its source packages; ./dev install works here"
  need_sysroot_tools
  say "making .deps/sysroot/$1: stubs of glibc $OLDEST_GLIBC, and libunwind and libdw from Debian's sources"
  rm -rf "$target"
  mkdir -p "$target"/{bundled,lib,notices,sources,work}
  pushd "$target" >/dev/null || exit
  make_glibc_stubs "$1"
  unpack_sources
  make_libunwind "$1"
  make_libdw "$1"
  rm -rf work
  echo "$recipe" >recipe
  popd >/dev/null || exit
}
