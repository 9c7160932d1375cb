hbmshim_layer(hbmshim_hooks
  SOURCES c_api.cpp constructor.cpp cupti_hooks.cpp dlopen_route.cpp dlsym_route.cpp exports.cpp hook.cpp
          nvtx_hooks.cpp thunks.cpp trampolines.S
  USES hbmshim_api)

file(CONFIGURE OUTPUT nothing.c CONTENT "")
add_library(hbmshim SHARED ${CMAKE_CURRENT_BINARY_DIR}/nothing.c)
target_link_libraries(hbmshim PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,hbmshim_hooks>")
set_target_properties(hbmshim PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# nodelete: its threads and exit handlers outlive any dlclose. now: no hook stops in the loader to bind a symbol.
target_link_options(hbmshim PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map,-Bsymbolic-functions,--gc-sections,--as-needed
  LINKER:-z,defs,-z,nodelete,-z,now)
if(NOT HBMSHIM_SANITIZE)
  target_link_options(hbmshim PRIVATE -static-libstdc++ -static-libgcc)
endif()
if(HBMSHIM_LIBUNWIND)
  target_link_options(hbmshim PRIVATE
    LINKER:--require-defined=unw_backtrace,--exclude-libs=libunwind.a ${HBMSHIM_LIBUNWIND}/libunwind.a)
endif()
foreach(folder IN ITEMS ${HBMSHIM_LIBUNWIND} ${HBMSHIM_SYSROOT})
  set_property(TARGET hbmshim APPEND PROPERTY LINK_DEPENDS ${folder}/recipe)
endforeach()
