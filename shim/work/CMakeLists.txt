hbmshim_layer(hbmshim_work SOURCES captures.cpp context.cpp deferred_frees.cpp event_stock.cpp fence_timeline.cpp USES hbmshim_pool)
