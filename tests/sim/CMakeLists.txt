# The simulated driver: build/sim/libcuda.so.1 and build/sim/libnvidia-ml.so.1. It is never installed.

function(simulated_library target name)
  add_library(${target} SHARED ${ARGN})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name} SOVERSION 1
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/sim
    LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(${target} PUBLIC cuda_headers PRIVATE Threads::Threads)
  # The simulator is built far more often than it is waited for.
  target_compile_options(${target} PRIVATE -Og)
  # -Bsymbolic: like the real driver, it never calls or hands out a preloaded library's function.
  target_link_options(${target} PRIVATE
    LINKER:-Bsymbolic,-z,nodelete,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
endfunction()

set(cudasim_sources
  cards.cpp control.cpp dispatch.cpp driver.cpp exports.cpp inspect.cpp memory.cpp nvml_bridge.cpp
  physical.cpp range_allocator.cpp scheduler.cpp settings.cpp
  api/allocations.cpp api/async_pool.cpp api/capture.cpp api/contexts.cpp api/copies.cpp api/devices.cpp
  api/events.cpp api/graphs.cpp api/green_contexts.cpp api/ipc.cpp api/launches.cpp api/lookup.cpp
  api/memsets.cpp api/pointers.cpp api/streams.cpp api/vmm.cpp)
simulated_library(cudasim cuda ${cudasim_sources})
target_compile_definitions(cudasim PRIVATE __CUDA_API_VERSION_INTERNAL)
# As one unit it compiles in a quarter of the time.
set_target_properties(cudasim PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

# Never built: it lists the single files in compile_commands.json, for clang-tidy and editors.
add_library(cudasim_files OBJECT EXCLUDE_FROM_ALL ${cudasim_sources})
target_include_directories(cudasim_files PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(cudasim_files PRIVATE cuda_headers)
target_compile_definitions(cudasim_files PRIVATE __CUDA_API_VERSION_INTERNAL)

simulated_library(nvmlsim nvidia-ml nvml.cpp)
target_link_libraries(nvmlsim PRIVATE cudasim)

add_subdirectory(../support support)

add_executable(sim_puppet test/puppet.cpp)
target_link_libraries(sim_puppet PRIVATE cudasim nvmlsim Threads::Threads)

add_executable(sim_tests test/control_test.cpp test/peers_test.cpp test/processes_test.cpp test/work_test.cpp)
target_link_libraries(sim_tests PRIVATE test_support nvmlsim GTest::gtest_main)
target_compile_definitions(sim_tests PRIVATE PUPPET="$<TARGET_FILE:sim_puppet>")
target_compile_options(sim_tests PRIVATE -O0)
add_dependencies(sim_tests sim_puppet)
gtest_discover_tests(sim_tests DISCOVERY_MODE PRE_TEST
  PROPERTIES TIMEOUT 60 ENVIRONMENT LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/sim)
