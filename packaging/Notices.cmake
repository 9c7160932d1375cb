# Gathers the licence notices of what is compiled into the library and the command. They are read from the packages that
# the build uses, so they belong to those versions.
#
# Sets `notices` to the file, and `missing_notices` to the variables for which no text was found.

set(notices ${CMAKE_CURRENT_BINARY_DIR}/third-party-notices.txt)
set(notices_text "hbmshim contains the following work of others. What is not named here, such as glibc, NVIDIA's\n")
string(APPEND notices_text "driver, NVML and CUPTI, is loaded from the system.\n")
set(missing_notices "")

function(append_notice title text)
  string(REPEAT "=" 100 rule)
  set(notices_text "${notices_text}\n${rule}\n${title}\n${rule}\n\n${text}" PARENT_SCOPE)
endfunction()

# notice(<name> <title> <Debian's package> [<its folder in other systems' /usr/share/licenses>...])
function(notice name title package)
  list(TRANSFORM ARGN PREPEND /usr/share/licenses/)
  set(variable HBMSHIM_${name}_LICENCE)
  find_file(${variable} NAMES copyright LICENSE LICENSE.md LICENSE.rst LICENSE.MIT COPYING.RUNTIME RUNTIME.LIBRARY.EXCEPTION
    PATHS /usr/share/doc/${package} ${ARGN} NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
  if(NOT ${variable})
    set(missing_notices ${missing_notices} ${variable} PARENT_SCOPE)
    return()
  endif()
  file(READ ${${variable}} text)
  append_notice("${title}" "${text}")
  set(notices_text "${notices_text}" PARENT_SCOPE)
endfunction()

# The comment with which a header starts.
function(header_notice title header)
  file(READ ${header} text LIMIT 8000)
  string(FIND "${text}" "*/" end)
  string(SUBSTRING "${text}" 0 ${end} text)
  append_notice("${title}" "${text}*/\n")
  set(notices_text "${notices_text}" PARENT_SCOPE)
endfunction()

notice(SPDLOG "spdlog, in the library and the command" libspdlog-dev spdlog)
notice(FMT "fmt, in the library and the command" libfmt-dev fmt)
notice(CLI11 "CLI11, in the command" libcli11-dev cli11 cli11-devel)
notice(JSON "JSON for Modern C++, in the command" nlohmann-json3-dev nlohmann-json json-devel)
notice(PROTOZERO "protozero, in the command" libprotozero-dev protozero protozero-devel)
notice(ZLIB "zlib, in the command" zlib1g-dev zlib zlib-static)
notice(CHART_JS "Chart.js, in the command and in each HTML report" libjs-chart.js)
# The package's text leaves out the copyright of a library that the bundle includes; the bundle's own comments have it.
file(READ ${HBMSHIM_CHART_JS} bundle)
string(REGEX MATCHALL "/\\*![^*]*(\\*[^/][^*]*)*\\*/" banners "${bundle}")
list(JOIN banners "\n" banners)
append_notice("What the Chart.js bundle names, under the licence above" "${banners}\n")

header_notice("NVIDIA's cuda.h, whose declarations are compiled against" ${HBMSHIM_CUDA_INCLUDE}/cuda.h)
header_notice("NVIDIA's nvml.h, whose declarations are compiled against" ${HBMSHIM_NVML_INCLUDE}/nvml.h)
header_notice("elfutils' libdw.h, whose declarations are compiled against" ${HBMSHIM_LIBDW_INCLUDE}/elfutils/libdw.h)

if(HBMSHIM_LIBUNWIND)
  file(READ ${HBMSHIM_LIBUNWIND}/copyright text)
  append_notice("libunwind, in the library" "${text}")
endif()
if(HBMSHIM_SYSROOT)
  file(READ ${CMAKE_CURRENT_LIST_DIR}/libdw_notice.txt terms)
  file(READ ${HBMSHIM_SYSROOT}/copyright text)
  string(CONFIGURE "${terms}" terms @ONLY)
  append_notice("elfutils' libdw and libelf, with zlib, in lib/hbmshim/libdw.so.1" "${terms}\n${text}")
  append_notice("glibc's start files and libc_nonshared.a"
    "These are under the GNU Lesser General Public License, with its permission to link them into any program.\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS libdw_notice.txt ${HBMSHIM_SYSROOT}/recipe)
endif()

# Clang uses GCC's libraries too, so the version comes from their folder.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-libgcc-file-name OUTPUT_VARIABLE libgcc)
string(REGEX MATCH "/([0-9]+)[^/]*/libgcc" ignored "${libgcc}")
notice(GCC "libstdc++ and libgcc, in the library and the command, under GCC's Runtime Library Exception"
  gcc-${CMAKE_MATCH_1}-base gcc-libs libgcc gcc)

# Debian's texts refer to these, and the tarball goes to other systems too.
string(REGEX MATCHALL "/usr/share/common-licenses/[A-Za-z0-9.-]*[A-Za-z0-9]" common_licences "${notices_text}")
list(REMOVE_DUPLICATES common_licences)
foreach(licence IN LISTS common_licences)
  if(EXISTS ${licence} AND NOT IS_SYMLINK ${licence})
    file(READ ${licence} text)
    append_notice("${licence}, to which a text above refers" "${text}")
  endif()
endforeach()

file(WRITE ${notices}.next "${notices_text}")
file(COPY_FILE ${notices}.next ${notices} ONLY_IF_DIFFERENT)
