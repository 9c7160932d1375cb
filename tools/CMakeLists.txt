add_subdirectory(hbmshim)
if(HBMSHIM_CUDA_PROGRAMS)
  add_subdirectory(bench)
endif()
