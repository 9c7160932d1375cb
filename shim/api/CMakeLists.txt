hbmshim_layer(hbmshim_api
  SOURCES allocate.cpp arrays.cpp backlog.cpp capture.cpp card_size.cpp charged.cpp free.cpp graphs.cpp growable.cpp ipc.cpp
          marks.cpp overhead.cpp peers.cpp physical.cpp pinned.cpp address_info.cpp queries.cpp retry.cpp spill.cpp
          statistics.cpp stream_ordered.cpp teardown.cpp traced.cpp windows.cpp
  USES hbmshim_header hbmshim_runtime)
target_compile_definitions(hbmshim_api PUBLIC HBMSHIM_BUILDING_LIBRARY)
