hbmshim_layer(hbmshim_sharing
  SOURCES company.cpp imported_chunks.cpp ipc_client.cpp ipc_protocol.cpp ipc_server.cpp
  USES hbmshim_driver hbmshim_meeting)
