find_package(CLI11 2.1 REQUIRED)

hbmshim_layer(hbmshim_subcommands
  SOURCES command_line.cpp library.cpp preload.cpp run.cpp run_arguments.cpp run_help.cpp
  USES hbmshim_config)
target_link_libraries(hbmshim_subcommands PRIVATE CLI11::CLI11)
# Optimising CLI11 takes longer than compiling the rest of the command, and gains nothing.
set_source_files_properties(command_line.cpp PROPERTIES
  COMPILE_OPTIONS -O0
  COMPILE_DEFINITIONS HBMSHIM_VERSION="${PROJECT_VERSION}")

add_executable(hbmshim_command main.cpp)
set_target_properties(hbmshim_command PROPERTIES OUTPUT_NAME hbmshim)
target_link_libraries(hbmshim_command PRIVATE hbmshim_subcommands)
# Like the library, the command is copied into containers whose libstdc++ is older or missing.
target_link_options(hbmshim_command PRIVATE -static-libstdc++ -static-libgcc)
install(TARGETS hbmshim_command)
