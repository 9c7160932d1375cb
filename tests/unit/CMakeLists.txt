add_subdirectory(config)

add_executable(unit_tests bit_tree_test.cpp heap_model_test.cpp heap_test.cpp hook_list_test.cpp sizing_test.cpp)
target_include_directories(unit_tests PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(unit_tests PRIVATE INTERCEPTION_PAGE="${PROJECT_SOURCE_DIR}/docs/interception.md")
target_link_libraries(unit_tests PRIVATE hbmshim_pool GTest::gtest_main)
set_target_properties(unit_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
hbmshim_build_as_one_unit(unit_tests)
gtest_discover_tests(unit_tests TEST_PREFIX unit. DISCOVERY_MODE PRE_TEST)
