hbmshim_layer(hbmshim_accounting SOURCES account.cpp charge.cpp USES hbmshim_base hbmshim_quota)
