find_package(nlohmann_json 3.9 REQUIRED)

hbmshim_layer(hbmshim_doctor
  SOURCES
    checkup.cpp
    child.cpp
    coherence.cpp
    device_checks.cpp
    driver_checks.cpp
    driver_facts.cpp
    holder_check.cpp
    host_facts.cpp
    json.cpp
    self_test.cpp
    self_test_check.cpp
    setup_checks.cpp
    text.cpp
  USES hbmshim_base hbmshim_cupti hbmshim_pool hbmshim_text)
target_link_libraries(hbmshim_doctor PRIVATE nlohmann_json::nlohmann_json)
target_compile_definitions(hbmshim_doctor PRIVATE HBMSHIM_HOLDS_LIBUNWIND=$<BOOL:${HBMSHIM_LIBUNWIND}>)
# It only waits for the driver. Optimising it would take three times as long to compile.
target_compile_options(hbmshim_doctor PRIVATE -O0 -fno-lto)
