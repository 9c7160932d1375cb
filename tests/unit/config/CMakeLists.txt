add_executable(config_test
  config_file_test.cpp
  printable_test.cpp
  settings_test.cpp
  table_test.cpp
  text_file_test.cpp
  values_test.cpp)
target_include_directories(config_test PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(config_test PRIVATE SETTINGS_PAGE="${PROJECT_SOURCE_DIR}/docs/settings.md")
target_link_libraries(config_test PRIVATE hbmshim_config GTest::gtest_main)
set_target_properties(config_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
gtest_discover_tests(config_test TEST_PREFIX config. DISCOVERY_MODE PRE_TEST)
