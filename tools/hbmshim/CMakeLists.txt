find_package(CLI11 2.1 REQUIRED)
find_package(nlohmann_json 3.9 REQUIRED)

hbmshim_layer(hbmshim_subcommands
  SOURCES
    card_metrics.cpp
    card_table.cpp
    cdi.cpp
    cdi_files.cpp
    cdi_meeting_place.cpp
    command_line.cpp
    doctor.cpp
    export.cpp
    groups.cpp
    job.cpp
    library.cpp
    limit.cpp
    listener.cpp
    metrics.cpp
    metrics_server.cpp
    metrics_text.cpp
    name_sites.cpp
    outline.cpp
    outline_bash.cpp
    outline_roff.cpp
    output_file.cpp
    overview.cpp
    preload.cpp
    run.cpp
    run_arguments.cpp
    run_help.cpp
    setting_option.cpp
    status.cpp
    status_json.cpp
    status_table.cpp
    suspend.cpp
    terminal.cpp
    top.cpp
    trace_input.cpp
    trace_report.cpp
  USES hbmshim_config hbmshim_doctor hbmshim_driver hbmshim_html hbmshim_ledger hbmshim_report hbmshim_text)
target_link_libraries(hbmshim_subcommands PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
file(RELATIVE_PATH library_folder ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
target_compile_definitions(hbmshim_subcommands PRIVATE HBMSHIM_LIBRARY_FOLDER="${library_folder}")
# Optimising CLI11 or nlohmann-json takes longer than compiling the rest of the command, and gains nothing.
set_source_files_properties(command_line.cpp PROPERTIES
  COMPILE_OPTIONS -O0
  COMPILE_DEFINITIONS HBMSHIM_VERSION="${PROJECT_VERSION}")
set_source_files_properties(cdi_files.cpp status_json.cpp PROPERTIES COMPILE_OPTIONS -O0)

add_executable(hbmshim_command main.cpp)
set_target_properties(hbmshim_command PROPERTIES OUTPUT_NAME hbmshim)
target_link_libraries(hbmshim_command PRIVATE hbmshim_subcommands)
# Like the library, the command is copied into containers whose libstdc++ is older or missing.
target_link_options(hbmshim_command PRIVATE -static-libstdc++ -static-libgcc)
# Unused parts of libstdc++ would make it need a newer glibc.
target_link_options(hbmshim_command PRIVATE LINKER:--gc-sections)
if(HBMSHIM_SYSROOT)
  # Where packaging/ installs libdw.so.1.
  set_target_properties(hbmshim_command PROPERTIES
    INSTALL_RPATH $ORIGIN/${library_folder}/hbmshim BUILD_WITH_INSTALL_RPATH ON LINK_DEPENDS ${HBMSHIM_SYSROOT}/recipe)
endif()
