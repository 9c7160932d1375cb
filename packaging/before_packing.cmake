# Run by CPack, once the binaries exist.

if(CPACK_HBMSHIM_NOTICES_PROBLEM)
  message(FATAL_ERROR "${CPACK_HBMSHIM_NOTICES_PROBLEM}")
endif()

# With DESTDIR set, tell_loader.cmake can tell that this is no installation.
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /)
if(NOT CPACK_GENERATOR STREQUAL TGZ)
  set(CPACK_INSTALL_PREFIX /usr)
endif()

# glibc is the only dependency. dpkg-shlibdeps would find the same, but not for another architecture.
execute_process(COMMAND ${CPACK_HBMSHIM_READELF} --version-info ${CPACK_HBMSHIM_BINARIES}
  OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
# The versions that are needed are followed by their flags. The library also defines some.
string(REGEX MATCHALL "GLIBC_[0-9.]+  Flags" versions "${listing}")
list(TRANSFORM versions REPLACE "GLIBC_|  Flags" "")
list(SORT versions COMPARE NATURAL)
list(GET versions -1 newest)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= ${newest})")
set(CPACK_RPM_PACKAGE_REQUIRES "glibc >= ${newest}")
