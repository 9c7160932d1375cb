cmake_minimum_required(VERSION 3.25)
project(hbmshim VERSION 0.2.0 LANGUAGES C CXX ASM)

option(HBMSHIM_TESTS "Build the simulated driver and the tests" ON)
option(HBMSHIM_CUDA_PROGRAMS "Build the benchmarks and tests that need nvcc" OFF)

# The same on every system and under every prefix, so that one build can be installed anywhere.
set(CMAKE_INSTALL_LIBDIR lib CACHE STRING "The library's folder, under the prefix")
include(GNUInstallDirs)

include(cmake/Options.cmake)
include(cmake/Sysroot.cmake)
include(cmake/CudaHeaders.cmake)
include(cmake/Libunwind.cmake)
include(cmake/Spdlog.cmake)
if(HBMSHIM_CUDA_PROGRAMS)
  include(cmake/CudaPrograms.cmake)
endif()

add_subdirectory(text)
add_subdirectory(tracer)
add_subdirectory(shim)
add_subdirectory(hooks)
add_subdirectory(tools)
if(NOT HBMSHIM_SANITIZE)
  add_subdirectory(packaging)
endif()
if(HBMSHIM_TESTS)
  enable_testing()
  add_subdirectory(examples) # link the simulator
  add_subdirectory(tests)
endif()
