# Reads only the sources, so a sanitizer's build would repeat it for nothing.
if(NOT HBMSHIM_SANITIZE)
  add_test(NAME docs.links COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/links_test.py)
endif()
