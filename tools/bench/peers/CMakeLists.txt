# The workloads are a shared library, which the peers' programs and a module for PyTorch all load.
add_library(peer_workloads SHARED busy.cpp crowd.cpp run.cpp script.cpp solo.cpp weigh.cpp)
target_include_directories(peer_workloads PUBLIC ${PROJECT_SOURCE_DIR}/tools/bench)
target_link_libraries(peer_workloads PUBLIC CUDA::cuda_driver PRIVATE hbmshim_trace_read Threads::Threads)
target_link_options(peer_workloads PRIVATE -s LINKER:--exclude-libs,ALL)
set_target_properties(peer_workloads PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${HBMSHIM_CUDA_OUTPUT}
                                                BUILD_WITH_INSTALL_RPATH ON UNITY_BUILD ON)

function(add_peer name source)
  hbmshim_cuda_program(peer_${name} SOURCES ${source})
  target_link_libraries(cuda_peer_${name} PRIVATE peer_workloads ${ARGN})
  set_target_properties(cuda_peer_${name} PROPERTIES INSTALL_RPATH $ORIGIN)
endfunction()

add_peer(toolkit toolkit.cu)
add_peer(own own.cpp hbmshim_pool)
# Folded into its caller, as the pool is in the library.
target_compile_options(cuda_peer_own PRIVATE $<TARGET_PROPERTY:hbmshim_pool,COMPILE_OPTIONS>)

set(HBMSHIM_RMM_WHEELS ${PROJECT_SOURCE_DIR}/.deps/rmm CACHE PATH "Where pip has put librmm-cu13, if anywhere")
set(rmm ${HBMSHIM_RMM_WHEELS}/librmm)
set(logger ${HBMSHIM_RMM_WHEELS}/rapids_logger)
if(EXISTS ${rmm}/lib64/librmm.so)
  # They travel with the program. RMM needs the CCCL that it comes with, so that goes before the toolkit's.
  file(COPY ${rmm}/lib64/librmm.so ${logger}/lib64/librapids_logger.so DESTINATION ${HBMSHIM_CUDA_OUTPUT})
  add_peer(rmm rmm.cpp ${rmm}/lib64/librmm.so ${logger}/lib64/librapids_logger.so CUDA::cudart_static)
  target_include_directories(cuda_peer_rmm SYSTEM BEFORE PRIVATE ${rmm}/include/rapids ${rmm}/include ${logger}/include)
endif()
