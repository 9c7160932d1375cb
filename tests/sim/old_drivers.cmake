# Older drivers, in build/sim/<release>. Each is the same objects, linked without the exports that it lacked.
# CUDASIM_DRIVER_VERSION gives the rest of the behaviour.

function(old_library target release name)
  cmake_parse_arguments(PARSE_ARGV 3 library "" "" "SOURCES;WITHOUT")
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${target}.map)
  list(APPEND library_WITHOUT "*")
  list(JOIN library_WITHOUT "; " hidden)
  file(CONFIGURE OUTPUT ${script} CONTENT "{ global: cu*; nvml*; local: ${hidden}; };\n")
  add_library(${target} SHARED ${library_SOURCES})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name} SOVERSION 1 LINKER_LANGUAGE CXX LINK_DEPENDS ${script}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/sim/${release})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${target} PRIVATE cuda_headers Threads::Threads)
  target_link_options(${target} PRIVATE LINKER:-Bsymbolic,-z,nodelete,--version-script=${script})
  add_dependencies(old_drivers ${target})
endfunction()

function(old_cuda release version)
  file(STRINGS entry_points.h rows REGEX "^  [XS]\\(cu")
  string(REPLACE "\\" "" rows "${rows}")
  string(REGEX MATCHALL "cu[A-Za-z0-9]+, [_v0-9]*, [0-9]+" rows "${rows}")
  set(newer)
  foreach(row IN LISTS rows)
    string(REGEX MATCH "(.*), (.*), (.*)" row "${row}")
    if(CMAKE_MATCH_3 GREATER version)
      set(symbol ${CMAKE_MATCH_1}${CMAKE_MATCH_2})
      list(APPEND newer ${symbol} ${symbol}_ptsz)
    endif()
  endforeach()
  old_library(cudasim_${version} ${release} cuda SOURCES $<TARGET_OBJECTS:cudasim> WITHOUT ${newer})
  add_dependencies(cudasim_${version} cudasim)
endfunction()

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS entry_points.h)
add_custom_target(old_drivers ALL)
old_cuda(11.8 11080)
old_cuda(12.2 12020)

# The drivers for CUDA 12.2 changed NVML's list of processes twice.
old_library(nvmlsim_wide 535.54 nvidia-ml SOURCES nvml.cpp)
target_compile_definitions(nvmlsim_wide PRIVATE CUDASIM_WIDE_PROCESS_ENTRIES)
target_link_libraries(nvmlsim_wide PRIVATE cudasim)
old_library(nvmlsim_narrow 535.98 nvidia-ml SOURCES $<TARGET_OBJECTS:nvmlsim>
  WITHOUT nvmlDeviceGetComputeRunningProcesses_v3 nvmlDeviceGetGraphicsRunningProcesses_v3
    nvmlDeviceGetMPSComputeRunningProcesses_v3)
target_link_libraries(nvmlsim_narrow PRIVATE cudasim)
add_dependencies(nvmlsim_narrow nvmlsim)
