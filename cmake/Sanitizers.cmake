# Builds with sanitizers, by GCC or by Clang, which takes half as long.

set(HBMSHIM_SANITIZE "" CACHE STRING "Value for -fsanitize=: address,undefined or thread")
set(HBMSHIM_BUILT_COMMAND "" CACHE FILEPATH
    "Take the command from another build, and leave out what has one thread. For -fsanitize=thread.")

# For the tests' helpers, which are built far more often than they are waited for.
set(HBMSHIM_LIGHT_OPTIMISATION -Og)

if(NOT HBMSHIM_SANITIZE)
  return()
endif()
add_compile_options(-fsanitize=${HBMSHIM_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
add_link_options(-fsanitize=${HBMSHIM_SANITIZE})

if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  set(HBMSHIM_LIGHT_OPTIMISATION -O0) # Clang's -Og is -O1
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fsanitize-ignorelist=${CMAKE_CURRENT_LIST_DIR}/sanitizers.ignore>)
  # libdw finds lines through the ranges. The warning is about libstdc++'s own std::stable_sort.
  add_compile_options(-gdwarf-aranges -Wno-deprecated-declarations)
  # A program and the library share one runtime, as they do with GCC.
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-resource-dir OUTPUT_VARIABLE clang_folder
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  add_link_options(-shared-libsan LINKER:-rpath,${clang_folder}/lib/linux -Wno-unused-command-line-argument)
endif()

# Precompiled headers save Clang a third of its time. Other builds do without, and so notice a missing include.
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  set(HBMSHIM_COMMON_HEADERS algorithm array atomic charconv chrono deque filesystem functional map memory mutex numeric
    optional set span string system_error thread tuple unordered_map unordered_set vector)
  list(TRANSFORM HBMSHIM_COMMON_HEADERS REPLACE ".+" "$<$<COMPILE_LANGUAGE:CXX>:<\\0$<ANGLE-R>>")
  file(CONFIGURE OUTPUT nothing.cpp CONTENT "int main() {}\n")
  add_library(headers_of_layers OBJECT ${PROJECT_BINARY_DIR}/nothing.cpp)
  set_target_properties(headers_of_layers PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  target_precompile_headers(headers_of_layers PRIVATE ${HBMSHIM_COMMON_HEADERS})
endif()
