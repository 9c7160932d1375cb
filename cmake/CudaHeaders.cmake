# Target `cuda_headers`: cuda.h (13.0 or newer) and nvml.h, from .deps/include or from a toolkit.

set(cuda_header_hints ${PROJECT_SOURCE_DIR}/.deps/include $ENV{CUDA_HOME}/include /usr/local/cuda/include)
find_path(HBMSHIM_CUDA_INCLUDE cuda.h HINTS ${cuda_header_hints} REQUIRED)
find_path(HBMSHIM_NVML_INCLUDE nvml.h HINTS ${cuda_header_hints} REQUIRED)

add_library(cuda_headers INTERFACE)
target_include_directories(cuda_headers SYSTEM INTERFACE ${HBMSHIM_CUDA_INCLUDE} ${HBMSHIM_NVML_INCLUDE})
