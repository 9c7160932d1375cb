foreach(program bandwidth capacity deep_pairs growth ipc_open live_blocks neighbour startup)
  hbmshim_cuda_program(${program} SOURCES programs/${program}.cu)
endforeach()
hbmshim_cuda_program(hot_calls SOURCES programs/hot_calls.cu DRIVER_API)
hbmshim_cuda_program(late_leak SOURCES programs/late_leak.cu HOST_LINES)
hbmshim_cuda_program(launch SOURCES programs/launch.cu DRIVER_API)
hbmshim_cuda_program(managed SOURCES programs/managed/main.cu HOST_LINES)
target_include_directories(cuda_managed SYSTEM PRIVATE ${CUDAToolkit_BIN_DIR}/../extras/CUPTI/include)
hbmshim_cuda_program(overshoot SOURCES programs/overshoot.cu programs/large_module.cu)
hbmshim_cuda_program(turns SOURCES programs/turns.cu DRIVER_API)

function(add_bare_pool name waits)
  add_library(${name} MODULE bare_pool/bare_pool.cpp bare_pool/lookup.cpp)
  add_dependencies(cuda_programs ${name})
  target_compile_definitions(${name} PRIVATE BARE_POOL_WAITS=${waits})
  target_compile_options(${name} PRIVATE -O2) # for the tail call in dlsym
  target_link_libraries(${name} PRIVATE cuda_headers ${CMAKE_DL_LIBS})
  target_link_options(${name} PRIVATE -s)
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${HBMSHIM_CUDA_OUTPUT}
                                           CXX_VISIBILITY_PRESET hidden)
endfunction()

add_bare_pool(bare_pool 1)
add_bare_pool(bare_pool_no_wait 0) # shows that the race tests can fail

add_subdirectory(peers)
