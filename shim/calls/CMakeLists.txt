hbmshim_layer(hbmshim_calls
  SOURCES allocate.cpp arrays.cpp backlog.cpp capture.cpp card_size.cpp charged.cpp free.cpp graphs.cpp growable.cpp ipc.cpp
          marks.cpp overhead.cpp peers.cpp physical.cpp pinned.cpp place.cpp queries.cpp room.cpp spill.cpp
          statistics.cpp stream_ordered.cpp teardown.cpp traced.cpp windows.cpp
  USES hbmshim_header hbmshim_runtime)
target_compile_definitions(hbmshim_calls PUBLIC HBMSHIM_BUILDING_LIBRARY)
