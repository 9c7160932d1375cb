# What `cmake --install` installs, and the packages. Nothing installed holds the prefix, so it can be moved.

include(CMakePackageConfigHelpers)

# The command writes the parts of these that list its options.
function(hbmshim_fill_in template output format)
  set(program ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:hbmshim_command> --outline-as-${format})
  add_custom_command(OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} "-DPROGRAM=${program}" -DTEMPLATE=${CMAKE_CURRENT_SOURCE_DIR}/${template} -DOUTPUT=${output}
            -DVERSION=${PROJECT_VERSION} -P ${CMAKE_CURRENT_SOURCE_DIR}/fill_in.cmake
    DEPENDS hbmshim_command ${template} fill_in.cmake
    VERBATIM)
endfunction()
hbmshim_fill_in(hbmshim.1.in hbmshim.1 roff)
hbmshim_fill_in(completion.bash hbmshim.bash bash)
add_custom_command(OUTPUT hbmshim.1.gz COMMAND gzip -9 --no-name --keep --force hbmshim.1 DEPENDS hbmshim.1)
add_custom_target(hbmshim_manual ALL DEPENDS hbmshim.1.gz hbmshim.bash)
# All that is installed, without the tests.
add_custom_target(hbmshim_product)
add_dependencies(hbmshim_product hbmshim hbmshim_manual)

set(built ${CMAKE_CURRENT_BINARY_DIR})
set(cmake_folder ${CMAKE_INSTALL_LIBDIR}/cmake/hbmshim)
set(pkgconfig_folder ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

set_target_properties(hbmshim_header PROPERTIES EXPORT_NAME hbmshim)
set_target_properties(hbmshim PROPERTIES EXPORT_NAME preload)
set_target_properties(hbmshim_command PROPERTIES EXPORT_NAME command)
install(TARGETS hbmshim hbmshim_command hbmshim_header EXPORT hbmshim INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES ${PROJECT_SOURCE_DIR}/shim/include/hbmshim.h TYPE INCLUDE)
if(HBMSHIM_SYSROOT)
  install(DIRECTORY ${HBMSHIM_SYSROOT}/bundled/ DESTINATION ${CMAKE_INSTALL_LIBDIR}/hbmshim)
endif()

install(EXPORT hbmshim NAMESPACE hbmshim:: FILE hbmshimConfig.cmake DESTINATION ${cmake_folder})
# The API is only ever added to.
write_basic_package_version_file(hbmshimConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${built}/hbmshimConfigVersion.cmake DESTINATION ${cmake_folder})

cmake_path(RELATIVE_PATH CMAKE_INSTALL_PREFIX BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
  OUTPUT_VARIABLE prefix_from_pkgconfig)
file(RELATIVE_PATH include_from_prefix ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(RELATIVE_PATH library_from_prefix ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
configure_file(hbmshim.pc.in hbmshim.pc @ONLY)
install(FILES ${built}/hbmshim.pc DESTINATION ${pkgconfig_folder})

install(FILES ${built}/hbmshim.1.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${built}/hbmshim.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME hbmshim)
install(FILES ${PROJECT_SOURCE_DIR}/README.md TYPE DOC)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs ${PROJECT_SOURCE_DIR}/examples TYPE DOC PATTERN CMakeLists.txt EXCLUDE)

install(DIRECTORY ${PROJECT_SOURCE_DIR}/deploy/ DESTINATION ${CMAKE_INSTALL_DATADIR}/hbmshim
  PATTERN *.sh PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

include(Notices.cmake)
# Under Debian's name for it, which is the one file in doc/ that slim images keep.
install(FILES ${notices} TYPE DOC RENAME copyright)
if(missing_notices)
  list(JOIN missing_notices ", " missing_notices)
  set(notices_problem "Found no licence text for ${missing_notices}. Set each of these to the file.")
  install(CODE "message(WARNING \"${notices_problem}\")")
endif()

install(CODE "set(library_folder [[${CMAKE_INSTALL_LIBDIR}]])")
install(SCRIPT tell_loader.cmake)

include(Packages.cmake)
