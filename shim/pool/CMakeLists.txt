hbmshim_layer(hbmshim_pool
  SOURCES backing.cpp choice.cpp host_supply.cpp pool.cpp sizing.cpp snapshot.cpp
  USES hbmshim_quota hbmshim_driver hbmshim_heap)
