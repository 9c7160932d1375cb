# HBMSHIM_LIBUNWIND: the folder in which scripts/libunwind.sh has built it. Without it, traces use GCC's unwinder.

set(HBMSHIM_LIBUNWIND ${PROJECT_SOURCE_DIR}/.deps/libunwind/${CMAKE_SYSTEM_PROCESSOR})
if(EXISTS ${HBMSHIM_LIBUNWIND}/recipe)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${HBMSHIM_LIBUNWIND}/recipe)
else()
  message(WARNING "Found no libunwind, so --trace will be slower. On Debian, ./dev build makes it.")
  set(HBMSHIM_LIBUNWIND "")
endif()
