# Reading traces, and the commands that report on them.

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(named_library MODULE programs/named_library.cpp)
target_compile_options(named_library PRIVATE -O0 -g2 -fno-sanitize=all)
target_link_options(named_library PRIVATE -fno-sanitize=all LINKER:--build-id=0xabcdef0123456789)
set(named $<TARGET_FILE:named_library>)
add_custom_command(TARGET named_library POST_BUILD
  COMMAND ${CMAKE_OBJCOPY} --only-keep-debug ${named} ${named}.debug
  COMMAND ${CMAKE_OBJCOPY} --strip-all --add-gnu-debuglink=${named}.debug ${named} ${named}.stripped)

add_executable(leaky programs/leaky.cpp)
target_compile_options(leaky PRIVATE -O0 -g1)
target_link_libraries(leaky PRIVATE cudasim Threads::Threads)

add_executable(trace_test
  analysis_test.cpp file_test.cpp folding_test.cpp fuzz_test.cpp kinds_test.cpp recorded_test.cpp report_test.cpp
  sampling_test.cpp since_test.cpp splits_test.cpp symbols_test.cpp tensors_test.cpp thinning_test.cpp)
target_link_libraries(trace_test PRIVATE
  hbmshim_html hbmshim_report hbmshim_trace_record test_support GTest::gmock GTest::gtest_main)
string(COMPARE NOTEQUAL "${HBMSHIM_SANITIZE}" "" sanitized)
target_compile_definitions(trace_test PRIVATE
  BUILT_COMMAND="$<TARGET_FILE:hbmshim_command>"
  DATA_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/data"
  LEAKY_PROGRAM="$<TARGET_FILE:leaky>"
  LEAKY_SOURCE="${CMAKE_CURRENT_SOURCE_DIR}/programs/leaky.cpp"
  NAMED_LIBRARY="${named}"
  SANITIZED=${sanitized}
  SIMULATOR_FOLDER="$<TARGET_FILE_DIR:cudasim>")
target_compile_options(trace_test PRIVATE -O0)
hbmshim_build_as_one_unit(trace_test)
add_dependencies(trace_test hbmshim hbmshim_command leaky named_library nvmlsim)
gtest_discover_tests(trace_test TEST_PREFIX trace. DISCOVERY_MODE PRE_TEST)
