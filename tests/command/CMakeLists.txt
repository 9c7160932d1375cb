add_library(inert_library MODULE inert_library.c)
target_compile_options(inert_library PRIVATE -fno-sanitize=all)
target_link_options(inert_library PRIVATE -fno-sanitize=all)

add_executable(command_test cdi_test.cpp library_test.cpp options_test.cpp program_test.cpp)
target_link_libraries(command_test PRIVATE hbmshim_config test_support GTest::gtest_main)
target_compile_definitions(command_test PRIVATE
  BUILT_COMMAND="$<TARGET_FILE:hbmshim_command>"
  INERT_LIBRARY="$<TARGET_FILE:inert_library>"
  PROJECT_VERSION="${PROJECT_VERSION}")
target_sources(command_test PRIVATE limit_test.cpp metrics_test.cpp status_test.cpp top_test.cpp)
target_link_libraries(command_test PRIVATE hbmshim_subcommands util)
target_compile_definitions(command_test PRIVATE MONITORING_PAGE="${PROJECT_SOURCE_DIR}/docs/reference/status.md")
target_compile_options(command_test PRIVATE -O0)
hbmshim_build_as_one_unit(command_test)
add_dependencies(command_test hbmshim_command inert_library)

set_target_properties(command_test inert_library PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
gtest_discover_tests(command_test TEST_PREFIX command. DISCOVERY_MODE PRE_TEST)

add_subdirectory(doctor)
