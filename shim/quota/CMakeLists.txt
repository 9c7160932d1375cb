hbmshim_layer(hbmshim_quota SOURCES account.cpp charge.cpp charged_allocations.cpp driver_pools.cpp graph_needs.cpp overhead_probe.cpp
  USES hbmshim_heap hbmshim_ledger hbmshim_sharing)
