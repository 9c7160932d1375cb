# shellcheck shell=bash
# Gets cuda.h and nvml.h from NVIDIA's wheels where no toolkit has them. cmake/CudaHeaders.cmake looks in the
# same folders.

# Prints the first folder with a cuda.h of 13.0 or newer.
find_cuda_header() {
  local prefix version
  for prefix in "$DEPS" ${CUDA_HOME:+"$CUDA_HOME"} ${CUDA_PATH:+"$CUDA_PATH"} /usr/local/cuda /usr/local /usr; do
    [[ -r $prefix/include/cuda.h ]] || continue
    version=$(sed -n 's/^#define CUDA_VERSION  *\([0-9]*\).*/\1/p' "$prefix/include/cuda.h")
    if ((${version:-0} >= 13000)); then
      echo "$prefix/include"
      return
    fi
  done
  return 1
}

# Takes the folder to put them in, the requirement, and then the headers to keep.
fetch_headers() {
  local unpacked=$DEPS/wheel folder=$1 requirement=$2 header
  shift 2
  rm -rf "$unpacked"
  pip_install --no-deps --only-binary :all: --target "$unpacked" "$requirement"
  mkdir -p "$folder"
  for header in "$@"; do
    mv "$unpacked"/nvidia/cu*/include/"$header" "$folder/"
  done
  rm -rf "$unpacked"
}

need_cuda_headers() {
  find_cuda_header >/dev/null || fetch_headers "$DEPS/include" 'nvidia-cuda-runtime==13.0.*' cudaTypedefs.h cuda.h
  [[ -r $DEPS/include/nvml.h || -r $(find_cuda_header)/nvml.h ]] ||
    fetch_headers "$DEPS/include" 'nvidia-nvml-dev==13.0.*' nvml.h
}

# Fails once NVIDIA has published a function that has no class, or has changed one that is hooked.
command_check_headers() {
  local newest=$DEPS/newest-headers
  configure
  compile unit_tests
  fetch_headers "$newest" nvidia-cuda-runtime cuda.h
  say "checking against $(grep '^#define CUDA_VERSION' "$newest/cuda.h")"
  CUDA_HEADER=$newest/cuda.h "$BUILD_DIR/tests/unit/unit_tests" --gtest_filter='Classes.*' --gtest_brief=1
  "${CXX:-g++}" -std=c++20 -fsyntax-only -DHBMSHIM_BUILDING_LIBRARY -I "$ROOT" -I shim/include -isystem "$newest" \
    -isystem "$DEPS/include" -isystem "$(find_cuda_header)" hooks/exports.cpp
}
