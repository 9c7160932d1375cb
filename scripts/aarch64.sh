# shellcheck shell=bash
# Cross-compiling for AArch64, and ./dev test-aarch64.

# zlib to link; and what the emulated programs run on, `ls` among them.
AARCH64_PACKAGES=(zlib1g-dev libc6 libgcc-s1 libstdc++6 coreutils libselinux1 libpcre2-8-0)

# Changes BUILD_DIR.
configure_aarch64() {
  need_packages command:aarch64-linux-gnu-g++:g++-aarch64-linux-gnu command:qemu-aarch64:qemu-user \
    file:/usr/src/googletest/CMakeLists.txt:googletest
  need_made aarch64 "${AARCH64_PACKAGES[*]}" "Debian's arm64 packages ${AARCH64_PACKAGES[*]}" \
    unpack_debian_packages arm64 "${AARCH64_PACKAGES[@]}"
  BUILD_DIR=$BUILD_DIR-aarch64
  configure_release aarch64 --toolchain "$ROOT/cmake/aarch64-linux-gnu.cmake"
}

command_test_aarch64() {
  configure_aarch64
  compile hbmshim_manual preload_tests
  ctest --test-dir "$BUILD_DIR/tests/preload" --parallel "$JOBS" --output-on-failure --no-tests=error \
    --tests-regex '^preload\.(Interception|Lookups|TraceStacks)\.' "$@"
}
