hbmshim_layer(hbmshim_memory
  SOURCES address_map.cpp device_memory.cpp device_supply.cpp device_trace.cpp free_wait.cpp graph_needs.cpp
          graph_demand.cpp growable.cpp imports.cpp keeper.cpp lookout.cpp mover.cpp overflow.cpp physical.cpp
          physicals.cpp presence.cpp reclaimer.cpp room_wait.cpp stale_imports.cpp standstill.cpp swap_wait.cpp window.cpp
  USES hbmshim_sharing hbmshim_streams hbmshim_trace_record)
