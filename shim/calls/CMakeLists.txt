hbmshim_layer(hbmshim_calls
  SOURCES allocate.cpp capture.cpp free.cpp ipc.cpp peers.cpp place.cpp queries.cpp room.cpp teardown.cpp
  USES hbmshim_runtime)
