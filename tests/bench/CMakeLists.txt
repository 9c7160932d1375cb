if(NOT HBMSHIM_SANITIZE) # it runs nothing that is compiled
  foreach(name harness turns)
    add_test(NAME bench.${name} COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py)
    set_tests_properties(bench.${name} PROPERTIES ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/tools/bench)
  endforeach()
endif()
