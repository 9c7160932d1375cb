hbmshim_layer(hbmshim_trace_format SOURCES moves.cpp names.cpp record_reader.cpp)
