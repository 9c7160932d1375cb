# Optimising the tests themselves takes far longer than it saves. What they test stays optimised.
add_compile_options(-O0)

if(NOT HBMSHIM_BUILT_COMMAND)
  add_subdirectory(config)
  add_subdirectory(ledger)
endif()

add_executable(unit_tests arena_test.cpp fence_map_test.cpp mem_pool_test.cpp region_history_test.cpp bit_tree_test.cpp
  gate_test.cpp graph_steps_test.cpp heap_model_test.cpp heap_test.cpp
  hook_list_test.cpp host_memory_test.cpp shared_heap_test.cpp shared_wait_test.cpp size_text_test.cpp sizing_test.cpp
  meeting_test.cpp reclaimer_test.cpp snapshot_test.cpp text_table_test.cpp turns_test.cpp waiting_test.cpp)
target_include_directories(unit_tests PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(unit_tests PRIVATE INTERCEPTION_PAGE="${PROJECT_SOURCE_DIR}/docs/reference/hooks.md"
  CUDA_HEADER="${HBMSHIM_CUDA_INCLUDE}/cuda.h")
target_link_libraries(unit_tests PRIVATE hbmshim_memory hbmshim_text hbmshim_uvm GTest::gtest_main)
set_target_properties(unit_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
hbmshim_build_as_one_unit(unit_tests)
gtest_discover_tests(unit_tests TEST_PREFIX unit. DISCOVERY_MODE PRE_TEST)

# The only one here that needs the simulator.
add_executable(pins_test pins_test.cpp)
target_link_libraries(pins_test PRIVATE cudasim hbmshim_pool GTest::gtest_main)
set_target_properties(pins_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
gtest_discover_tests(pins_test TEST_PREFIX unit. DISCOVERY_MODE PRE_TEST)

# A program of its own, as it has assertions in every build and so must share no inline function with the layers.
add_executable(lock_order_test lock_order_test.cpp)
target_include_directories(lock_order_test PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(lock_order_test PRIVATE -UNDEBUG)
target_link_libraries(lock_order_test PRIVATE GTest::gtest_main)
set_target_properties(lock_order_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
gtest_discover_tests(lock_order_test TEST_PREFIX unit. DISCOVERY_MODE PRE_TEST)

if(EXISTS ${HBMSHIM_CUDA_INCLUDE}/cupti_activity.h)
  add_library(cupti_abi_check OBJECT cupti_abi_check.cpp)
  target_link_libraries(cupti_abi_check PRIVATE cuda_headers hbmshim_cupti)
endif()
