# The Python package, from the source tree, on the simulator. Sanitizer builds leave this out: their library cannot be
# preloaded into Python, and tests/preload runs the same C++ there.
if(NOT HBMSHIM_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  foreach(part budget kernel module)
    add_test(NAME python.${part}
      COMMAND ${CMAKE_COMMAND} -E env BUILD_DIR=${PROJECT_BINARY_DIR} ${PROJECT_SOURCE_DIR}/.deps/venv/bin/python
              -m pytest -q ${CMAKE_CURRENT_SOURCE_DIR}/test_${part}.py)
  endforeach()
endif()
