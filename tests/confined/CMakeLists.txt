foreach(suite FewFiles ReadOnly Gdrcopy SmallSharedMemory OldDriver AllAtOnce)
  add_test(NAME confined.${suite} COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/confined_test.py ${suite})
  set_tests_properties(confined.${suite} PROPERTIES
    ENVIRONMENT BUILD_DIR=${PROJECT_BINARY_DIR} SKIP_REGULAR_EXPRESSION "OK \\(skipped")
endforeach()
