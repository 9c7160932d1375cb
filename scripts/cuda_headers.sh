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

# Takes the requirement, then the headers to keep.
fetch_headers() {
  local unpacked=$DEPS/wheel requirement=$1 header
  shift
  rm -rf "$unpacked"
  pip_install --no-deps --only-binary :all: --target "$unpacked" "$requirement"
  mkdir -p "$DEPS/include"
  for header in "$@"; do
    mv "$unpacked/nvidia/cu13/include/$header" "$DEPS/include/"
  done
  rm -rf "$unpacked"
}

need_cuda_headers() {
  find_cuda_header >/dev/null || fetch_headers 'nvidia-cuda-runtime==13.0.*' cudaTypedefs.h cuda.h
  [[ -r $DEPS/include/nvml.h || -r $(find_cuda_header)/nvml.h ]] || fetch_headers 'nvidia-nvml-dev==13.0.*' nvml.h
}
