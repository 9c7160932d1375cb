# shellcheck shell=bash
# Cross-compiling for AArch64, and ./dev test-aarch64.

# zlib to link; and what the emulated programs run on, `ls` among them.
AARCH64_PACKAGES=(zlib1g-dev libc6 libgcc-s1 libstdc++6 coreutils libselinux1 libpcre2-8-0)

# apt gets lists of its own, so that the machine needs no second architecture.
need_aarch64_root() {
  local target=$DEPS/aarch64 work=$DEPS/aarch64.new package
  [[ -r $target/packages && $(<"$target/packages") == "${AARCH64_PACKAGES[*]}" ]] && return
  has_command apt-get || die "there is no apt-get here, to fetch Debian's arm64 packages with"
  say "unpacking arm64 packages into .deps/aarch64: ${AARCH64_PACKAGES[*]}"
  rm -rf "$work"
  mkdir -p "$work/lists/partial" "$work/root"
  local apt=(env -C "$work" apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
    -o "APT::Sandbox::User=$(id -un)" -o Dir::State::Lists="$work/lists" -o Dir::State::status=/dev/null
    -o Dir::Cache="$work")
  "${apt[@]}" update || say "apt-get update failed; trying with the lists at hand"
  "${apt[@]}" download "${AARCH64_PACKAGES[@]}" || die "could not download them"
  for package in "$work"/*.deb; do dpkg-deb --extract "$package" "$work/root"; done
  echo "${AARCH64_PACKAGES[*]}" >"$work/root/packages"
  rm -rf "$target"
  mv "$work/root" "$target"
  rm -rf "$work"
}

# Changes BUILD_DIR.
configure_aarch64() {
  need_packages command:aarch64-linux-gnu-g++:g++-aarch64-linux-gnu command:qemu-aarch64:qemu-user \
    file:/usr/src/googletest/CMakeLists.txt:googletest
  need_aarch64_root
  BUILD_DIR=$BUILD_DIR-aarch64
  configure_release aarch64 --toolchain "$ROOT/cmake/aarch64-linux-gnu.cmake"
}

command_test_aarch64() {
  configure_aarch64
  compile hbmshim_manual preload_tests
  ctest --test-dir "$BUILD_DIR/tests/preload" --parallel "$JOBS" --output-on-failure --no-tests=error \
    --tests-regex '^preload\.(Interception|Lookups|TraceStacks)\.' "$@"
}
