add_executable(hbmshim_demo main.cpp)
# The simulator only stands in for libcuda.so.1 at link time. With no RPATH, the loader takes the real driver
# unless LD_LIBRARY_PATH names the simulator's folder.
target_link_libraries(hbmshim_demo PRIVATE cuda_headers cudasim)
set_target_properties(hbmshim_demo PROPERTIES OUTPUT_NAME hbmshim-demo SKIP_BUILD_RPATH ON)
