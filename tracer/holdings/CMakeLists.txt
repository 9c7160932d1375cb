hbmshim_layer(hbmshim_holdings SOURCES card_table.cpp card_use.cpp libraries.cpp USES hbmshim_base hbmshim_text hbmshim_trace_format)
