hbmshim_layer(hbmshim_trace_record
  SOURCES clues.cpp frame_guard.cpp interpreter.cpp journal.cpp kind_rules.cpp loaded_modules.cpp native_stacks.cpp
          python_stacks.cpp pytorch_functions.cpp recorder.cpp recorder_caches.cpp selection.cpp symbol_table.cpp
          tensors.cpp thinning.cpp trace_file.cpp unwinder.cpp
  USES hbmshim_holdings ${CMAKE_DL_LIBS})
