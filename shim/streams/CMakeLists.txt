hbmshim_layer(hbmshim_streams
  SOURCES commons.cpp directory.cpp mem_pool.cpp mem_pools.cpp stream_cache.cpp stream_fences.cpp
          stream_memory.cpp stream_recall.cpp
  USES hbmshim_work)
