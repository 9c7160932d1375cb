# Real training in an old and a new PyTorch for the CPU, which ./dev test installs. Sanitizer builds leave this out:
# tests/preload runs the same C++ there.
if(NOT HBMSHIM_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  set(cuda_flags "'-I$<JOIN:$<TARGET_PROPERTY:cuda_headers,INTERFACE_INCLUDE_DIRECTORIES>,' '-I>'")
  foreach(age old new)
    add_test(NAME pytorch.${age}
      COMMAND ${CMAKE_COMMAND} -E env BUILD_DIR=${PROJECT_BINARY_DIR} SIMULATOR=$<TARGET_SONAME_FILE:cudasim>
              CUDA_FLAGS=${cuda_flags} ${PROJECT_SOURCE_DIR}/.deps/venv/bin/python -m pytest -q -k ${age}
              ${CMAKE_CURRENT_SOURCE_DIR})
    set_tests_properties(pytorch.${age} PROPERTIES COST 100 TIMEOUT 400 SKIP_REGULAR_EXPRESSION "has no PyTorch")
  endforeach()
endif()
