# Whole processes with the library preloaded, on the simulated driver.

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

foreach(library alloc_wrapper allocating_library dlopen_wrapper dlsym_wrapper plugin)
  add_library(${library} MODULE programs/${library}.c)
  # dlsym_wrapper needs its tail call, and runs while a sanitizer starts.
  target_compile_options(${library} PRIVATE -O2 -fno-sanitize=all)
  target_link_options(${library} PRIVATE -fno-sanitize=all)
  target_link_libraries(${library} PRIVATE ${CMAKE_DL_LIBS})
endforeach()
target_link_libraries(allocating_library PRIVATE cudasim)

add_library(linked_with_newer MODULE programs/linked_with_newer.c)
target_link_libraries(linked_with_newer PRIVATE cudasim)
add_library(nvcuvid MODULE programs/plugin.c)

# As compilers build a library by default, hardened, and with nothing to run before its constructors.
set(options_lazy -Wl,-z,lazy)
set(options_hardened -Wl,-z,now,-z,relro)
if(NOT HBMSHIM_SANITIZE)
  set(options_bare -nostartfiles)
endif()
foreach(way lazy hardened bare)
  add_library(cuda_plugin_${way} SHARED programs/cuda_plugin.c)
  target_compile_options(cuda_plugin_${way} PRIVATE -O0 -fno-builtin -fvisibility=default -fno-sanitize=all)
  target_link_options(cuda_plugin_${way} PRIVATE -fno-sanitize=all ${options_${way}})
  target_link_libraries(cuda_plugin_${way} PRIVATE cudasim ${CMAKE_DL_LIBS})
endforeach()
target_compile_options(cuda_plugin_hardened PRIVATE -fno-plt)

add_library(c10 SHARED programs/c10.c)
add_library(c10_cuda_lazy MODULE programs/c10_cuda.c)
add_library(c10_cuda_hardened MODULE programs/c10_cuda.c)
foreach(library c10 c10_cuda_lazy c10_cuda_hardened)
  target_compile_options(${library} PRIVATE -O0 -fvisibility=default)
endforeach()
foreach(way lazy hardened)
  target_link_options(c10_cuda_${way} PRIVATE ${options_${way}})
  target_link_libraries(c10_cuda_${way} PRIVATE c10 cudasim)
endforeach()

find_path(HBMSHIM_NVTX_INCLUDE nvtx3/nvToolsExt.h PATHS /usr/local/cuda/include)
if(HBMSHIM_NVTX_INCLUDE AND NOT CMAKE_CROSSCOMPILING)
  set(nvtx_user nvtx_user)
  add_executable(nvtx_user programs/nvtx_user.c)
  target_include_directories(nvtx_user SYSTEM PRIVATE ${HBMSHIM_NVTX_INCLUDE})
  target_link_libraries(nvtx_user PRIVATE cudasim ${CMAKE_DL_LIBS})
endif()

add_library(cuda_plugin_dependent MODULE programs/plugin.c)
target_link_libraries(cuda_plugin_dependent PRIVATE -Wl,--no-as-needed cuda_plugin_lazy)

if(NOT HBMSHIM_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  set(sanitized_programs sanitized_program sanitized_program_with_options)
  foreach(program IN LISTS sanitized_programs)
    add_executable(${program} programs/sanitized_program.c)
    target_compile_options(${program} PRIVATE -O0 -fsanitize=address -fvisibility=default)
    target_link_options(${program} PRIVATE -fsanitize=address)
    target_link_libraries(${program} PRIVATE cudasim)
  endforeach()
  target_compile_definitions(sanitized_program_with_options PRIVATE OWN_OPTIONS)
endif()

foreach(bytes 200 20000)
  add_library(frame_${bytes} MODULE programs/framed_library.c)
  target_compile_definitions(frame_${bytes} PRIVATE FRAME_BYTES=${bytes})
  target_compile_options(frame_${bytes} PRIVATE -O1 -fomit-frame-pointer -fno-builtin -fno-sanitize=all)
  target_link_libraries(frame_${bytes} PRIVATE cudasim)
endforeach()

add_executable(preload_probe programs/probe.c)
target_compile_definitions(preload_probe PRIVATE PLUGIN="$<TARGET_FILE:plugin>")
target_link_libraries(preload_probe PRIVATE ${CMAKE_DL_LIBS})

add_executable(preload_nvml_probe programs/nvml_probe.c)
target_link_libraries(preload_nvml_probe PRIVATE cudasim nvmlsim ${CMAKE_DL_LIBS})

add_library(preload_calls STATIC support/calls.cpp support/hoard.cpp support/hooks.cpp support/nvml_figures.cpp)
target_link_libraries(preload_calls PUBLIC test_support)
target_compile_options(preload_calls PUBLIC -O0)

add_library(cupti_client MODULE programs/cupti_client.c)
target_link_libraries(cupti_client PRIVATE cuptisim)

add_executable(busy_threads programs/busy_threads.cpp)
target_link_libraries(busy_threads PRIVATE preload_calls)

add_executable(managed_program programs/managed_program.cpp)
target_compile_options(managed_program PRIVATE -O0 -g)
target_link_libraries(managed_program PRIVATE cudasim cuptisim ${CMAKE_DL_LIBS})

add_executable(preload_puppet programs/puppet.cpp)
target_link_libraries(preload_puppet PRIVATE preload_calls)

add_executable(preload_tests
  support/recorded.cpp support/shim_test.cpp fault_test.cpp free_test.cpp giving_back_test.cpp interception_test.cpp ipc_test.cpp
  life_cycle_test.cpp managed_test.cpp peers_test.cpp pool_test.cpp quota_groups_test.cpp quota_limits_test.cpp
  graph_demand_test.cpp quota_routes_test.cpp settings_test.cpp unseen_work_test.cpp
  c_api_test.cpp growable_test.cpp spill_test.cpp trace_c_api_test.cpp window_test.cpp
  split_trace_test.cpp trace_caches_test.cpp trace_cap_test.cpp trace_events_test.cpp trace_file_test.cpp trace_stacks_test.cpp
  support/holes.cpp split_deadline_test.cpp split_fault_test.cpp split_restless_test.cpp split_routes_test.cpp
  split_test.cpp split_users_test.cpp
  company_test.cpp mending_test.cpp nvml_figures_test.cpp resting_test.cpp wait_test.cpp
  host_test.cpp imports_test.cpp loader_test.cpp newer_cuda_test.cpp registration_test.cpp stacks_test.cpp
  skipped_wait_test.cpp stream_order_test.cpp stream_sharing_test.cpp
  support/swap_test.cpp overflow_test.cpp suspend_test.cpp swap_fault_test.cpp swap_memory_test.cpp swap_turns_test.cpp)
hbmshim_build_as_one_unit(preload_tests)

# A command from another build cannot load a simulator that has this build's sanitizer.
set(commands_build ${PROJECT_BINARY_DIR})
if(HBMSHIM_BUILT_COMMAND)
  get_filename_component(commands_build ${HBMSHIM_BUILT_COMMAND}/../.. ABSOLUTE)
endif()
string(COMPARE NOTEQUAL "${HBMSHIM_SANITIZE}" "" sanitized)
target_link_libraries(preload_tests PRIVATE preload_calls hbmshim_header hbmshim_ledger hbmshim_sharing hbmshim_trace_read GTest::gtest_main)
target_compile_definitions(preload_tests PRIVATE
  ALLOC_WRAPPER="$<TARGET_FILE:alloc_wrapper>"
  ALLOCATING_LIBRARY="$<TARGET_FILE:allocating_library>"
  BUSY_THREADS="$<TARGET_FILE:busy_threads>"
  COMMAND="$<TARGET_FILE:hbmshim_command>"
  COMMANDS_SIMULATOR_FOLDER="${commands_build}/sim"
  CUPTI_CLIENT="$<TARGET_FILE:cupti_client>"
  DEPS_FOLDER="${PROJECT_SOURCE_DIR}/.deps"
  DLOPEN_WRAPPER="$<TARGET_FILE:dlopen_wrapper>"
  DLSYM_WRAPPER="$<TARGET_FILE:dlsym_wrapper>"
  EXAMPLES="$<TARGET_FILE_DIR:example_spill>"
  HEADER="${PROJECT_SOURCE_DIR}/shim/include/hbmshim.h"
  LARGE_FRAME_LIBRARY="$<TARGET_FILE:frame_20000>"
  LINKED_WITH_NEWER="$<TARGET_FILE:linked_with_newer>"
  MANAGED_PROGRAM="$<TARGET_FILE:managed_program>"
  NM="${CMAKE_NM}"
  NVML_PROBE="$<TARGET_FILE:preload_nvml_probe>"
  PLUGIN="$<TARGET_FILE:plugin>"
  PROBE="$<TARGET_FILE:preload_probe>"
  PROGRAMS="${CMAKE_CURRENT_BINARY_DIR}"
  PUPPET="$<TARGET_FILE:preload_puppet>"
  PYTHON_PROGRAM="${CMAKE_CURRENT_SOURCE_DIR}/programs/python_frames.py"
  READELF="${CMAKE_READELF}"
  RECKLESS_SHIM="$<TARGET_FILE:hbmshim_reckless>"
  RESTLESS_SHIM="$<TARGET_FILE:hbmshim_restless>"
  SANITIZED=${sanitized}
  SHIM="$<TARGET_FILE:hbmshim>"
  SMALL_FRAME_LIBRARY="$<TARGET_FILE:frame_200>"
  SIMULATOR_FOLDER="$<TARGET_FILE_DIR:cudasim>"
  VIDEO_LIBRARY="$<TARGET_FILE:nvcuvid>")
add_dependencies(preload_tests cupti_client managed_program example_growable example_spill example_window
  alloc_wrapper allocating_library dlopen_wrapper dlsym_wrapper
  frame_200 frame_20000 hbmshim hbmshim_command nvmlsim plugin preload_nvml_probe
  preload_probe preload_puppet linked_with_newer nvcuvid
  busy_threads hbmshim_reckless hbmshim_restless old_drivers
  cuda_plugin_hardened cuda_plugin_bare cuda_plugin_dependent ${sanitized_programs}
  c10_cuda_lazy c10_cuda_hardened ${nvtx_user})

set(preloading LD_PRELOAD=${PROJECT_BINARY_DIR}/lib/libhbmshim.so LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/sim)
if(CMAKE_CROSSCOMPILING_EMULATOR)
  list(JOIN preloading , preloading)
  set(preloading ${CMAKE_CROSSCOMPILING_EMULATOR} -E ${preloading})
endif()
# ASan objects to the wrappers that some tests preload without the shim. TSan sleeps at exit while other threads run.
set_target_properties(preload_tests PROPERTIES CROSSCOMPILING_EMULATOR
  "env;ASAN_OPTIONS=verify_asan_link_order=0;TSAN_OPTIONS=atexit_sleep_ms=0;${preloading}")
gtest_discover_tests(preload_tests TEST_PREFIX preload. NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST
  DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 120)
