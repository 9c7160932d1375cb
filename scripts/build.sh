# shellcheck shell=bash
# ./dev build and ./dev test.

# GCC spreads link-time optimisation over the cores with make.
need_build_tools() {
  need_packages "command:${CXX:-g++}:g++" command:cmake:cmake command:ninja:ninja-build \
    header:spdlog/spdlog.h:libspdlog-dev header:fmt/format.h:libfmt-dev header:CLI/CLI.hpp:libcli11-dev \
    header:gtest/gtest.h:libgtest-dev header:gmock/gmock.h:libgmock-dev header:nlohmann/json.hpp:nlohmann-json3-dev \
    header:elfutils/libdw.h:libdw-dev command:python3:python3 command:make:make
  need_viewing_libraries
  need_cuda_headers
}

# Takes options for CMake.
configure() {
  need_build_tools
  offer_libunwind
  local sysroot
  if sysroot=$(grep -sPo '^HBMSHIM_SYSROOT:PATH=.*/\K.+' "$BUILD_DIR/CMakeCache.txt"); then need_sysroot "$sysroot"; fi
  # Unlike -G, the variable leaves alone a folder that was made with another generator.
  CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja} cmake -S "$ROOT" -B "$BUILD_DIR" --log-level=WARNING "$@"
}

# Takes the targets.
compile() { cmake --build "$BUILD_DIR" --parallel "$JOBS" --target "$@"; }

# For --no-build. Takes paths within the build folder.
need_built() {
  local file
  for file in "$@"; do
    [[ -e $BUILD_DIR/$file ]] || die "$BUILD_DIR/$file has not been built; leave out --no-build, or set BUILD_DIR"
  done
}

# For tests/ucx. UCX changed how it hooks the driver in 1.16.
need_ucx() {
  local version
  for version in 1.15.0.post2 1.22.0; do
    [[ -d $DEPS/ucx/$version/libucx ]] ||
      pip_install --no-deps --only-binary :all: --upgrade --target "$DEPS/ucx/$version" "libucx-cu12==$version"
  done
}

command_build() {
  configure "$@"
  compile all
}

command_test() {
  configure
  compile all
  local selected
  selected=$(ctest --test-dir "$BUILD_DIR" --show-only "$@")
  if [[ $selected == *" viewing."* ]]; then need_viewers; fi
  if [[ $selected == *" pytorch."* ]]; then need_pytorch; fi
  if [[ $selected == *" python."* ]]; then need_python_testers; fi
  if [[ $selected == *" ucx."* ]]; then need_ucx; fi
  if [[ $selected == *" packaging."* ]]; then need_packaging_testers; fi
  # One more than the cores, since many tests mostly wait.
  ctest --test-dir "$BUILD_DIR" --parallel "$((JOBS + 1))" --output-on-failure --timeout 180 --no-tests=error "$@"
}
