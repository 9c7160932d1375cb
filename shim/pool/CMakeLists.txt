hbmshim_layer(hbmshim_pool
  SOURCES choice.cpp backing.cpp growable.cpp pool.cpp sizing.cpp spill_pool.cpp
  USES hbmshim_quota hbmshim_driver hbmshim_heap)
