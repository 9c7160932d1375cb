# CPack's settings. The packages land in <build>/packages.

set(CPACK_GENERATOR DEB RPM TGZ)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_FILE_NAME hbmshim-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "hbmshim maintainers <root@localhost>" CACHE STRING "The Maintainer field of the .deb")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "GPU memory pool, quota and trace for unchanged CUDA programs")
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_SOURCE_DIR}/open_folders.cmake)
set(CPACK_POST_BUILD_SCRIPTS ${CMAKE_CURRENT_SOURCE_DIR}/disown_tarball.cmake)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION utils)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
  "Preloaded into a CUDA program, libhbmshim.so serves its allocations from GPU
memory that is already mapped, holds a group of processes to a limit, and
records who allocated what. The hbmshim command starts programs with it, shows
the running groups and reads the traces.")
# Opened at run time: for source lines. The driver comes in too many ways to be named.
if(NOT HBMSHIM_SYSROOT)
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libdw1 | libdw1t64")
endif()
set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE amd64)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE arm64)
endif()
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
file(CONFIGURE OUTPUT triggers CONTENT "activate-noawait ldconfig\n")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${built}/triggers ${CMAKE_CURRENT_SOURCE_DIR}/prerm)

set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
set(CPACK_RPM_PACKAGE_ARCHITECTURE ${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_RPM_PACKAGE_DESCRIPTION "${CPACK_DEBIAN_PACKAGE_DESCRIPTION}")
set(CPACK_RPM_PACKAGE_VENDOR hbmshim)
set(CPACK_PACKAGE_RELOCATABLE OFF)
# rpmbuild would offer the private libdw.so.1 to other packages.
set(CPACK_RPM_PACKAGE_AUTOREQPROV no)
# Its own stripping knows one architecture, and its links to build ids clash between packages.
set(CPACK_RPM_SPEC_MORE_DEFINE "%define __os_install_post %{nil}\n%define _build_id_links none")
set(CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION /usr/lib/cmake /usr/lib/pkgconfig /usr/share/man /usr/share/man/man1
  /usr/share/bash-completion /usr/share/bash-completion/completions)
file(CONFIGURE OUTPUT ldconfig.sh CONTENT "/sbin/ldconfig\n")
set(CPACK_RPM_POST_INSTALL_SCRIPT_FILE ${built}/ldconfig.sh)
set(CPACK_RPM_POST_UNINSTALL_SCRIPT_FILE ${built}/ldconfig.sh)
set(CPACK_RPM_PRE_UNINSTALL_SCRIPT_FILE ${CMAKE_CURRENT_SOURCE_DIR}/prerm)

set(CPACK_HBMSHIM_NOTICES_PROBLEM "${notices_problem}")
set(CPACK_HBMSHIM_BINARIES ${PROJECT_BINARY_DIR}/lib/libhbmshim.so ${PROJECT_BINARY_DIR}/bin/hbmshim)
set(CPACK_HBMSHIM_READELF ${CMAKE_READELF})
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_SOURCE_DIR}/before_packing.cmake)
set(CPACK_OUTPUT_CONFIG_FILE ${PROJECT_BINARY_DIR}/CPackConfig.cmake)
include(CPack)
