find_package(nlohmann_json 3.9 REQUIRED)

hbmshim_layer(hbmshim_report
  SOURCES
    card_json.cpp
    card_text.cpp
    diff_text.cpp
    gates.cpp
    managed_json.cpp
    managed_text.cpp
    refusal_list.cpp
    report_json.cpp
    report_text.cpp
    since_report.cpp
    site_json.cpp
    site_table.cpp
    tensor_json.cpp
    tensor_text.cpp
    wording.cpp
  USES hbmshim_text hbmshim_trace_read)
target_link_libraries(hbmshim_report PRIVATE nlohmann_json::nlohmann_json)
# This layer only words a summary, and optimising nlohmann-json would triple the time to compile it.
target_compile_options(hbmshim_report PRIVATE -O0 -fno-lto)
