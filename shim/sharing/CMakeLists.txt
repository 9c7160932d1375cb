hbmshim_layer(hbmshim_sharing
  SOURCES imported_block.cpp ipc_client.cpp ipc_protocol.cpp ipc_server.cpp neighbours.cpp
  USES hbmshim_base hbmshim_driver)
