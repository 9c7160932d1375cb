# Language level, warnings, sanitizers and output folders, for every target.

option(HBMSHIM_WERROR "Treat compiler warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wshadow;-Wno-missing-field-initializers>")
if(HBMSHIM_WERROR)
  add_compile_options($<$<COMPILE_LANGUAGE:C,CXX>:-Werror>)
endif()
include(${CMAKE_CURRENT_LIST_DIR}/Sanitizers.cmake)

find_package(Threads REQUIRED)

# Most of the compiler's time goes into the standard library's headers, once for each unit. The second target is
# never built: it lists the single files in compile_commands.json, for clang-tidy and editors.
function(hbmshim_build_as_one_unit target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  get_target_property(type ${target} TYPE)
  if(type STREQUAL EXECUTABLE AND TARGET headers_of_tests)
    target_precompile_headers(${target} REUSE_FROM headers_of_tests)
  endif()
  get_target_property(sources ${target} SOURCES)
  add_library(${target}_files OBJECT EXCLUDE_FROM_ALL ${sources})
  foreach(property INCLUDE_DIRECTORIES COMPILE_DEFINITIONS)
    set_property(TARGET ${target}_files PROPERTY ${property} $<TARGET_PROPERTY:${target},${property}>)
  endforeach()
  target_link_libraries(${target}_files PRIVATE cuda_headers)  # marks them as system headers
endfunction()

# hbmshim_layer(<name> SOURCES <files>... [USES <targets>...])
#
# Makes the current folder a static library. Headers are included by their path from the project's root,
# yet a target sees only its own folder and the layers that it USES: each layer gets an include root that
# holds nothing but a link to its folder. An include against the order therefore fails to compile.
function(hbmshim_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "SOURCES;USES")
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  set(root ${PROJECT_BINARY_DIR}/layers/${name})
  cmake_path(GET folder PARENT_PATH parent)
  file(MAKE_DIRECTORY ${root}/${parent})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/${folder} SYMBOLIC)

  add_library(${name} STATIC ${layer_SOURCES})
  target_include_directories(${name} PUBLIC ${root})
  target_link_libraries(${name} PUBLIC ${layer_USES})
  set_target_properties(${name} PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  if(TARGET headers_of_layers)
    target_precompile_headers(${name} REUSE_FROM headers_of_layers)
  endif()
  hbmshim_build_as_one_unit(${name})
  # An allocation passes through five layers, which link-time optimisation folds into one function. The
  # command's layers gain nothing from it, and would be compiled again for each test program that links them.
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND NOT HBMSHIM_SANITIZE AND NOT folder MATCHES "^(tools/|tracer/read)")
    target_compile_options(${name} PRIVATE $<$<AND:$<CONFIG:Release>,$<COMPILE_LANGUAGE:CXX>>:-flto=auto>)
  endif()
endfunction()
