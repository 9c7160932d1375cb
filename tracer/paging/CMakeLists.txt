hbmshim_layer(hbmshim_paging SOURCES advice.cpp figures.cpp tally.cpp text.cpp words.cpp
  USES hbmshim_text hbmshim_trace_format)
