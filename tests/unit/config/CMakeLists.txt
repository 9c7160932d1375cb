# Compiles what it needs of the layer again, since it must be free of sanitizers.
set(config ${PROJECT_SOURCE_DIR}/shim/config)
add_library(job_marker MODULE job_marker.cpp ${config}/job.cpp ${config}/surroundings.cpp ${config}/text.cpp)
target_include_directories(job_marker PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(job_marker PRIVATE -fno-sanitize=all)
target_link_options(job_marker PRIVATE -fno-sanitize=all)
hbmshim_build_as_one_unit(job_marker)

add_executable(config_test
  ceiling_test.cpp
  config_file_test.cpp
  grant_test.cpp
  hami_test.cpp
  job_test.cpp
  limit_test.cpp
  printable_test.cpp
  settings_test.cpp
  table_test.cpp
  text_file_test.cpp
  values_test.cpp
  visible_devices_test.cpp)
target_include_directories(config_test PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(config_test PRIVATE
  JOB_MARKER="$<TARGET_FILE:job_marker>"
  SETTINGS_PAGE="${PROJECT_SOURCE_DIR}/docs/reference/settings.md")
target_link_libraries(config_test PRIVATE hbmshim_config test_support GTest::gtest_main)
hbmshim_build_as_one_unit(config_test)
add_dependencies(config_test job_marker)

set_target_properties(config_test job_marker PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
gtest_discover_tests(config_test TEST_PREFIX config. DISCOVERY_MODE PRE_TEST)
