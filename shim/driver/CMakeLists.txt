hbmshim_layer(hbmshim_driver
  SOURCES api.cpp card.cpp clean_up.cpp deep_binding.cpp entry.cpp gate.cpp graph_memory.cpp loader.cpp
          mapping.cpp process_watch.cpp rebinding.cpp stacks.cpp unhooked_imports.cpp
  USES hbmshim_base cuda_headers ${CMAKE_DL_LIBS})
