hbmshim_layer(hbmshim_swap
  SOURCES cargo.cpp crew.cpp departure.cpp digester.cpp homecoming.cpp host_store.cpp link.cpp signal_watch.cpp
          sources.cpp swapper.cpp travel_log.cpp
  USES hbmshim_memory)
