hbmshim_layer(hbmshim_api
  SOURCES address_info.cpp allocate.cpp arrays.cpp capture.cpp card_size.cpp driver_pools.cpp free.cpp graphs.cpp
          growable.cpp ipc.cpp marks.cpp memory_pools.cpp
          nvml_view.cpp overhead.cpp page_locked.cpp peers.cpp physical.cpp pytorch.cpp queries.cpp retry.cpp
          statistics.cpp stream_caches.cpp stream_free.cpp stream_ordered.cpp sub_allocators.cpp teardown.cpp traced.cpp
          transfers.cpp waits.cpp windows.cpp
  USES hbmshim_header hbmshim_runtime)
target_compile_definitions(hbmshim_api PUBLIC HBMSHIM_BUILDING_LIBRARY)
