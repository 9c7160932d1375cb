# shellcheck shell=bash
# ./dev install and ./dev package.

HATCHLING=hatchling==1.33.0

need_packers() {
  need_packages command:rpmbuild:rpm
  need_python_tools "$HATCHLING" auditwheel==6.8.2 patchelf==0.19.3.0
}

need_packaging_testers() {
  need_packers
  need_packages command:git:git command:groff:groff-base command:pkg-config:pkgconf command:python3:python3 \
    file:/usr/share/bash-completion/bash_completion:bash-completion
}

build_product() {
  configure
  grep -q '^HBMSHIM_SANITIZE:STRING=$' "$BUILD_DIR/CMakeCache.txt" ||
    die "$BUILD_DIR is built with a sanitizer, which is not for installing; set BUILD_DIR"
  compile hbmshim_product
  # Installing and packing both write it, and would fail on one that root has left.
  rm -f "$BUILD_DIR/install_manifest.txt"
}

command_install() {
  [[ $# -le 1 && ${1:-} != -* ]] || die "usage: ./dev install [PREFIX]"
  local prefix nearest as_root=()
  prefix=$(cd "$CALLER_DIR" && realpath -ms "${1:-/usr/local}")
  nearest=$prefix
  until [[ -e $nearest ]]; do nearest=$(dirname "$nearest"); done
  [[ -d $nearest ]] || die "$nearest is not a folder"
  if [[ ! -w $nearest && -z ${DESTDIR:-} ]]; then
    has_command sudo || die "you cannot write to $nearest, and there is no sudo. Try: ./dev install ~/.local"
    as_root=(sudo)
  fi

  build_product
  say "installing${as_root[*]:+ with sudo} into $prefix"
  umask 022
  "${as_root[@]}" "$(command -v cmake)" --install "$BUILD_DIR" --prefix "$prefix"
}

# Takes the architecture, and options for CMake.
configure_release() {
  need_build_tools
  need_libunwind "$1"
  need_sysroot "$1"
  configure -DHBMSHIM_SYSROOT="$DEPS/sysroot/$1" "${@:2}"
}

# Takes the architecture, and the folder for the wheel. auditwheel gives it the oldest manylinux tag that is true.
make_wheel() {
  local work=$BUILD_DIR/wheel
  rm -rf "$work"
  "$DEPS/venv/bin/python" -m hatchling build --target wheel --directory "$work/unchecked"
  PATH=$DEPS/venv/bin:$PATH auditwheel repair --plat auto --wheel-dir "$work" "$work"/unchecked/*.whl
  mv "$work"/*"manylinux_${OLDEST_GLIBC/./_}_$1"*.whl "$2" || die "the wheel needs a newer glibc than $OLDEST_GLIBC"
}

# Takes the architecture, and the folder for the packages. A subshell, for configure_aarch64.
make_packages() (
  if [[ $1 == "$(uname -m)" ]]; then configure_release "$1"; else configure_aarch64; fi
  build_product
  cpack --config "$BUILD_DIR/CPackConfig.cmake" -B "$2"
  rm -rf "$2/_CPack_Packages"
  make_wheel "$@"

  # The LGPL asks for this beside the packages.
  local version
  version=$("$DEPS/venv/bin/python" -m hatchling version)
  tar --create --owner=root:0 --group=root:0 --file "$2/hbmshim-$version-libdw-source.tar" scripts/{deps,sysroot}.sh \
    packaging/newer_than_glibc.c tracer/read/libdw.h --directory "$DEPS/sysroot/$1" sources
)

command_package() {
  local architecture possible=(aarch64)
  [[ $(uname -m) != x86_64 ]] || possible=(x86_64 aarch64)
  (($# > 0)) || set -- "${possible[@]}"
  for architecture in "$@"; do
    [[ " ${possible[*]} " == *" $architecture "* ]] || die "this machine makes packages for: ${possible[*]}; not for '$architecture'"
  done
  need_packers
  for architecture in "$@"; do make_packages "$architecture" "$BUILD_DIR/packages"; done
  say "the packages are in $BUILD_DIR/packages"
}
