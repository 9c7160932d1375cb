hbmshim_layer(hbmshim_base
  SOURCES background.cpp descriptor.cpp elf_object.cpp host_memory.cpp interrupt.cpp loaded_objects.cpp log.cpp
          log_stream.cpp poll.cpp processes.cpp runtime_dir.cpp
  USES hbmshim_config Threads::Threads)
target_link_libraries(hbmshim_base PRIVATE spdlog_hidden)
