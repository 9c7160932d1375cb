# The simulated driver: build/sim/libcuda.so.1, libnvidia-ml.so.1 and libcupti.so.13. It is never installed.

function(simulated_library target name)
  add_library(${target} SHARED ${ARGN})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name} SOVERSION 1
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/sim
    LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(${target} PUBLIC cuda_headers PRIVATE Threads::Threads)
  # Without any optimisation, sanitized tests would spend most of their time here.
  target_compile_options(${target} PRIVATE -Og)
  # -Bsymbolic: like the real driver, it never calls or hands out a preloaded library's function.
  target_link_options(${target} PRIVATE
    LINKER:-Bsymbolic,-z,nodelete,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
endfunction()

simulated_library(cudasim cuda
  async_pool.cpp cards.cpp control.cpp digest_pages.cpp dispatch.cpp driver.cpp exports.cpp inspect.cpp memory.cpp
  nvml_bridge.cpp physical.cpp range_allocator.cpp scheduler.cpp settings.cpp
  api/allocations.cpp api/capture.cpp api/contexts.cpp api/copies.cpp api/devices.cpp api/events.cpp
  api/graphs.cpp api/green_contexts.cpp api/ipc.cpp api/launches.cpp api/lookup.cpp api/managed.cpp
  api/memsets.cpp api/pointers.cpp api/pools.cpp api/stream_ordered.cpp api/streams.cpp api/vmm.cpp)
target_compile_definitions(cudasim PRIVATE __CUDA_API_VERSION_INTERNAL)
# UCX patches the start of the exports, and knows only the instructions with which the real driver's begin.
target_compile_options(cudasim PRIVATE -fno-omit-frame-pointer $<$<STREQUAL:${CMAKE_SYSTEM_PROCESSOR},x86_64>:-fcf-protection=none>)
hbmshim_build_as_one_unit(cudasim)

simulated_library(nvmlsim nvidia-ml nvml.cpp nvml_platform.cpp)
target_link_libraries(nvmlsim PRIVATE cudasim)
hbmshim_build_as_one_unit(nvmlsim)

simulated_library(cuptisim cupti cupti/cupti.cpp)
set_target_properties(cuptisim PROPERTIES SOVERSION 13)

include(old_drivers.cmake)

add_subdirectory(../support support)

add_executable(sim_puppet test/puppet.cpp)
target_link_libraries(sim_puppet PRIVATE cudasim nvmlsim Threads::Threads)

add_executable(sim_tests
  test/control_test.cpp test/peers_test.cpp test/processes_test.cpp test/remapping_test.cpp test/work_test.cpp)
target_link_libraries(sim_tests PRIVATE test_support nvmlsim GTest::gtest_main)
target_compile_definitions(sim_tests PRIVATE PUPPET="$<TARGET_FILE:sim_puppet>")
target_compile_options(sim_tests PRIVATE -O0)
hbmshim_build_as_one_unit(sim_tests)
add_dependencies(sim_tests sim_puppet)
gtest_discover_tests(sim_tests DISCOVERY_MODE PRE_TEST
  PROPERTIES TIMEOUT 60 ENVIRONMENT LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/sim)
