hbmshim_layer(hbmshim_uvm
  SOURCES region_history.cpp event_router.cpp counters.cpp monitor.cpp records.cpp source_lines.cpp summary.cpp
  USES hbmshim_cupti hbmshim_driver hbmshim_paging hbmshim_ledger hbmshim_trace_record)
