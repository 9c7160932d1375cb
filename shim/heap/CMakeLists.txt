hbmshim_layer(hbmshim_heap
  SOURCES arena.cpp growth.cpp heap.cpp range_allocator.cpp shared_heap.cpp slabs.cpp span_table.cpp thread_cache.cpp
  USES hbmshim_base)
