# Only the headers: libdw is opened at run time.
find_path(HBMSHIM_LIBDW_INCLUDE elfutils/libdw.h)
if(NOT HBMSHIM_LIBDW_INCLUDE)
  message(FATAL_ERROR "Found no headers of libdw. Run ./dev build, which installs them, or install libdw-dev.")
endif()

hbmshim_layer(hbmshim_trace_read
  SOURCES
    analyse.cpp
    card_use.cpp
    comparison.cpp
    debug_info.cpp
    definitions.cpp
    elf_file.cpp
    folding.cpp
    function_names.cpp
    last_refusal.cpp
    libdw.cpp
    managed.cpp
    mapped_runs.cpp
    process_replay.cpp
    process_tensors.cpp
    ranges.cpp
    ranking.cpp
    refusals.cpp
    remarks.cpp
    roles.cpp
    since.cpp
    source_text.cpp
    stack_table.cpp
    stacks.cpp
    summary.cpp
    symbolizer.cpp
    tensor_ranking.cpp
    tensor_replay.cpp
    trace_file.cpp
    trace_paths.cpp
  USES hbmshim_holdings hbmshim_paging hbmshim_base hbmshim_config ${CMAKE_DL_LIBS})
target_include_directories(hbmshim_trace_read SYSTEM PRIVATE ${HBMSHIM_LIBDW_INCLUDE})
