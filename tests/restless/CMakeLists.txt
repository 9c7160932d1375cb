# The library, with a thread that keeps moving live memory. The reckless one does that without a pause, and is
# there to show that a test would notice a missing gate.
foreach(variant restless reckless)
  add_library(hbmshim_${variant} SHARED restless.cpp)
  target_link_libraries(hbmshim_${variant} PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,hbmshim_hooks>")
  target_link_options(hbmshim_${variant} PRIVATE $<TARGET_PROPERTY:hbmshim,LINK_OPTIONS>)
  target_compile_definitions(hbmshim_${variant} PRIVATE PAUSES=$<STREQUAL:${variant},restless>)
  set_target_properties(hbmshim_${variant} PROPERTIES
    CXX_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/testing)
endforeach()
