hbmshim_layer(hbmshim_cupti SOURCES library.cpp places.cpp USES hbmshim_base ${CMAKE_DL_LIBS})
