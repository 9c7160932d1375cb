hbmshim_layer(hbmshim_memory
  SOURCES address_map.cpp device_memory.cpp device_supply.cpp device_trace.cpp graph_needs.cpp graph_room.cpp
          growable.cpp imports.cpp keeper.cpp mover.cpp reclaimer.cpp window.cpp
  USES hbmshim_trace_record hbmshim_work)
