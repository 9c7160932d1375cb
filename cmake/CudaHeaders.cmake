# Target `cuda_headers`: cuda.h (13.0 or newer) and nvml.h, from .deps/include or from a toolkit.
# scripts/cuda_headers.sh looks in the same folders before it downloads them.

set(cuda_header_hints ${PROJECT_SOURCE_DIR}/.deps/include)
foreach(toolkit $ENV{CUDA_HOME} $ENV{CUDA_PATH} /usr/local/cuda)
  list(APPEND cuda_header_hints ${toolkit}/include)
endforeach()

function(hbmshim_has_recent_cuda_header result folder)
  set(${result} FALSE PARENT_SCOPE)
  if(EXISTS "${folder}/cuda.h")
    file(STRINGS "${folder}/cuda.h" definition REGEX "^#define CUDA_VERSION +[0-9]+")
    if(definition MATCHES "[0-9]+" AND CMAKE_MATCH_0 GREATER_EQUAL 13000)
      set(${result} TRUE PARENT_SCOPE)
    endif()
  endif()
endfunction()

find_path(HBMSHIM_CUDA_INCLUDE cuda.h HINTS ${cuda_header_hints} VALIDATOR hbmshim_has_recent_cuda_header)
# find_path takes a folder from the cache or the command line unseen.
hbmshim_has_recent_cuda_header(cuda_header_is_usable "${HBMSHIM_CUDA_INCLUDE}")
if(NOT cuda_header_is_usable)
  unset(HBMSHIM_CUDA_INCLUDE CACHE)
  message(FATAL_ERROR "Found no cuda.h of CUDA 13.0 or newer. Run ./dev build, which downloads it, or name its "
                      "folder with -DHBMSHIM_CUDA_INCLUDE=<folder>. nvcc is not needed.")
endif()

find_path(HBMSHIM_NVML_INCLUDE nvml.h HINTS ${PROJECT_SOURCE_DIR}/.deps/include ${HBMSHIM_CUDA_INCLUDE})
if(NOT EXISTS "${HBMSHIM_NVML_INCLUDE}/nvml.h")
  unset(HBMSHIM_NVML_INCLUDE CACHE)
  message(FATAL_ERROR "Found no nvml.h. Run ./dev build, which downloads it, or name its folder with "
                      "-DHBMSHIM_NVML_INCLUDE=<folder>.")
endif()

add_library(cuda_headers INTERFACE)
target_include_directories(cuda_headers SYSTEM INTERFACE ${HBMSHIM_CUDA_INCLUDE} ${HBMSHIM_NVML_INCLUDE})
