hbmshim_layer(hbmshim_text SOURCES size.cpp table.cpp)
