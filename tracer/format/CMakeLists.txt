hbmshim_layer(hbmshim_trace_format SOURCES names.cpp record_reader.cpp)
