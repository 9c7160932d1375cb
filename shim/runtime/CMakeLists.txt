hbmshim_layer(hbmshim_runtime
  SOURCES captures.cpp context.cpp contexts.cpp device.cpp imports.cpp keeper.cpp pool_choice.cpp quarantine.cpp
          runtime.cpp
  USES hbmshim_pool hbmshim_sharing)
