# Chart.js is embedded from its package. Elsewhere than on Debian, CHART_JS_DIR in the environment names an
# unpacked release of version 3.
find_file(HBMSHIM_CHART_JS NAMES chart.min.js NO_DEFAULT_PATH
  PATHS $ENV{CHART_JS_DIR}/dist /usr/share/javascript/chart.js)
find_file(HBMSHIM_CHART_JS_LICENCE NAMES LICENSE.md copyright NO_DEFAULT_PATH
  PATHS $ENV{CHART_JS_DIR} /usr/share/doc/libjs-chart.js)
if(NOT HBMSHIM_CHART_JS OR NOT HBMSHIM_CHART_JS_LICENCE)
  message(FATAL_ERROR "Found no Chart.js 3 with its licence. Run ./dev build, which installs libjs-chart.js, or "
                      "set CHART_JS_DIR to an unpacked release.")
endif()

# Made while configuring, so that clang-tidy finds it without a build.
set(page ${CMAKE_CURRENT_SOURCE_DIR}/page)
file(GLOB modules CONFIGURE_DEPENDS ${page}/*.js)
set(names kTemplate kStyle kChartLibrary kChartLicence)
set(paths ${page}/index.html ${page}/style.css ${HBMSHIM_CHART_JS} ${HBMSHIM_CHART_JS_LICENCE})
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${paths} ${modules})

set(code "using std::string_view_literals::operator\"\"sv;\n")
foreach(name path IN ZIP_LISTS names paths)
  file(READ ${path} text)
  string(APPEND code "constexpr std::string_view ${name} = R\"embedded(${text})embedded\"sv;\n")
endforeach()
string(APPEND code "constexpr EmbeddedFile kModules[] = {\n")
foreach(path IN LISTS modules)
  file(READ ${path} text)
  cmake_path(GET path FILENAME name)
  string(APPEND code "{\"page/${name}\", R\"embedded(${text})embedded\"sv},\n")
endforeach()
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(WRITE ${generated}/next "${code}};\n")
file(COPY_FILE ${generated}/next ${generated}/embedded_files.inc ONLY_IF_DIFFERENT)

hbmshim_layer(hbmshim_html
  SOURCES
    document.cpp
    history.cpp
    managed_json.cpp
    page.cpp
    process_json.cpp
    stack_table.cpp
    view.cpp
    view_json.cpp
  USES hbmshim_base hbmshim_export)
target_include_directories(hbmshim_html SYSTEM PRIVATE ${generated})
