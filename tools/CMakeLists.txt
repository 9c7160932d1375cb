add_subdirectory(hbmshim)
if(HBMSHIM_TESTS)
  add_subdirectory(demo) # links the simulator
endif()
if(HBMSHIM_CUDA_PROGRAMS)
  add_subdirectory(bench)
endif()
