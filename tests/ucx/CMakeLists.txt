# Neither Python nor UCX is built with a sanitizer.
if(NOT HBMSHIM_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  add_test(NAME ucx.events COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/ucx_test.py)
  set_tests_properties(ucx.events PROPERTIES ENVIRONMENT BUILD_DIR=${PROJECT_BINARY_DIR})
endif()
