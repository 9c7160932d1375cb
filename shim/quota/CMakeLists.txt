hbmshim_layer(hbmshim_quota
  SOURCES account.cpp charge.cpp charged_handles.cpp driver_pools.cpp group_contexts.cpp
          group_driver_pools.cpp group_quota.cpp membership.cpp overhead_probe.cpp own_entry.cpp
  USES hbmshim_heap hbmshim_ledger hbmshim_driver)
