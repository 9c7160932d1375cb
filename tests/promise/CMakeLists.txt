# Holds the product to docs/reference/stability.md. A sanitizer's build has the same names, and so leaves this out.
if(NOT HBMSHIM_SANITIZE)
  add_library(promised_c_api OBJECT c_api.cpp)
  target_link_libraries(promised_c_api PRIVATE hbmshim_header)

  add_test(NAME promise.kept COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/promise_test.py)
  set_tests_properties(promise.kept PROPERTIES ENVIRONMENT BUILD_DIR=${PROJECT_BINARY_DIR})
endif()
