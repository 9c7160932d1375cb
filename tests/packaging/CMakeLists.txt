foreach(suite install.Deb install.Rpm install.Tarball install.Clone contents.Symbols contents.Notices manual.Page manual.Completion)
  string(REPLACE . ";" parts ${suite})
  list(GET parts 0 file)
  list(GET parts 1 class)
  add_test(NAME packaging.${class} COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/${file}_test.py ${class})
  set_tests_properties(packaging.${class} PROPERTIES ENVIRONMENT BUILD_DIR=${PROJECT_BINARY_DIR} SKIP_RETURN_CODE 77)
endforeach()
# CPack writes the list of what it packed into the build folder.
set_tests_properties(packaging.Deb packaging.Rpm packaging.Tarball PROPERTIES RESOURCE_LOCK install_manifest)
