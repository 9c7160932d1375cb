add_executable(ledger_test
  damage_test.cpp folder_test.cpp limits_test.cpp processes_test.cpp splits_test.cpp stopped_test.cpp)
target_include_directories(ledger_test PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(ledger_test PRIVATE hbmshim_ledger GTest::gtest_main)
set_target_properties(ledger_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
hbmshim_build_as_one_unit(ledger_test)
gtest_discover_tests(ledger_test TEST_PREFIX ledger. DISCOVERY_MODE PRE_TEST)
