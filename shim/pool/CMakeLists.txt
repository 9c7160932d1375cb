hbmshim_layer(hbmshim_pool
  SOURCES backing.cpp choice.cpp host_supply.cpp pool.cpp registration.cpp replacement.cpp sizing.cpp snapshot.cpp
          splitter.cpp swapping.cpp
  USES hbmshim_quota hbmshim_driver hbmshim_heap)
