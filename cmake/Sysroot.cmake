# Links against the old glibc of scripts/sysroot.sh, as `./dev package` does. That includes the tests, so that they
# can run under such a glibc too.

set(HBMSHIM_SYSROOT "" CACHE PATH "What scripts/sysroot.sh has made, for binaries that run on old systems")
if(NOT HBMSHIM_SYSROOT)
  return()
endif()
if(HBMSHIM_SANITIZE OR NOT CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  message(FATAL_ERROR "HBMSHIM_SYSROOT is for GCC without a sanitizer.")
endif()

# The system's shared libraries that tests link with name symbols of its own glibc.
add_link_options("$<$<LINK_LANGUAGE:C,CXX>:-B${HBMSHIM_SYSROOT}/lib;LINKER:--allow-shlib-undefined>"
  "$<$<LINK_LANGUAGE:C,CXX>:LINKER:--wrap=_dl_find_object,--wrap=__cxa_thread_atexit_impl>")

# A program's copy of glibc's `environ` must also answer to `__environ`, and the stubs do not tell that these are
# one. With -fPIC, it makes no copies.
set(CMAKE_C_COMPILE_OPTIONS_PIE -fPIC)
set(CMAKE_CXX_COMPILE_OPTIONS_PIE -fPIC)
