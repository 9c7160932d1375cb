foreach(suite Users Swap Litter Containers)
  add_test(NAME server.${suite} COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/server_test.py ${suite})
  set_tests_properties(server.${suite} PROPERTIES SKIP_REGULAR_EXPRESSION "OK \\(skipped"
    ENVIRONMENT "BUILD_DIR=${PROJECT_BINARY_DIR};PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/confined")
endforeach()
