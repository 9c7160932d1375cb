# Run by CPack on what it has packed. Its tarball names the packer as the owner, and root's tar would give the library
# to whoever has that name or uid on the other machine.

if(CPACK_GENERATOR STREQUAL TGZ)
  cmake_path(GET CPACK_TEMPORARY_DIRECTORY PARENT_PATH parent)
  cmake_path(GET CPACK_TEMPORARY_DIRECTORY FILENAME folder)
  execute_process(
    COMMAND tar --create --gzip --owner=root:0 --group=root:0 --file ${CPACK_PACKAGE_FILES} --directory ${parent} ${folder}
    COMMAND_ERROR_IS_FATAL ANY)
endif()
