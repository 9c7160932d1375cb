hbmshim_layer(hbmshim_runtime
  SOURCES recording.cpp refusal_log.cpp registration.cpp runtime.cpp
  USES hbmshim_swap hbmshim_uvm)
target_compile_definitions(hbmshim_runtime PRIVATE HBMSHIM_VERSION="${PROJECT_VERSION}")
