hbmshim_layer(hbmshim_runtime
  SOURCES captures.cpp context.cpp contexts.cpp device.cpp elastic.cpp event_stock.cpp gauge.cpp graph_needs.cpp
          holdings.cpp imports.cpp keeper.cpp membership.cpp milestones.cpp pool_choice.cpp quarantine.cpp
          recording.cpp runtime.cpp window.cpp
  USES hbmshim_pool hbmshim_sharing hbmshim_trace_record hbmshim_uvm)
target_compile_definitions(hbmshim_runtime PRIVATE HBMSHIM_VERSION="${PROJECT_VERSION}")
