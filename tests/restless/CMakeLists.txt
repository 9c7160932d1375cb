# Builds of the library for tests, each with one more source file.
function(library_variant variant source)
  add_library(hbmshim_${variant} SHARED ${source})
  target_link_libraries(hbmshim_${variant} PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,hbmshim_hooks>")
  target_link_options(hbmshim_${variant} PRIVATE $<TARGET_PROPERTY:hbmshim,LINK_OPTIONS>)
  set_target_properties(hbmshim_${variant} PROPERTIES
    CXX_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/testing)
endfunction()

# These have a thread that keeps moving live memory. The reckless one does that without a pause, and is there to
# show that a test would notice a missing gate.
foreach(variant restless reckless)
  library_variant(${variant} restless.cpp)
  target_compile_definitions(hbmshim_${variant} PRIVATE PAUSES=$<STREQUAL:${variant},restless>)
endforeach()

# This one reuses freed memory without regard for the GPU, to show that the races would notice. Only tests/gpu
# needs it.
library_variant(heedless heedless.cpp)
target_compile_options(hbmshim_heedless PRIVATE -fno-access-control)
set_target_properties(hbmshim_heedless PROPERTIES EXCLUDE_FROM_ALL $<NOT:$<BOOL:${HBMSHIM_CUDA_PROGRAMS}>>)
