hbmshim_layer(hbmshim_runtime
  SOURCES contexts.cpp device.cpp imports.cpp keeper.cpp membership.cpp pool_choice.cpp recording.cpp runtime.cpp
          window.cpp
  USES hbmshim_trace_record hbmshim_uvm hbmshim_work)
target_compile_definitions(hbmshim_runtime PRIVATE HBMSHIM_VERSION="${PROJECT_VERSION}")
