hbmshim_layer(hbmshim_trace_record
  SOURCES frame_guard.cpp interpreter.cpp journal.cpp loaded_modules.cpp native_stacks.cpp python_stacks.cpp
          recorder.cpp symbol_table.cpp trace_file.cpp unwinder.cpp
  USES hbmshim_base hbmshim_trace_format ${CMAKE_DL_LIBS})
