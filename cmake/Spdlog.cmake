# Target `spdlog_hidden`: header-only spdlog and fmt, so that the preloaded library needs neither at load time.

find_path(HBMSHIM_SPDLOG_INCLUDE spdlog/spdlog.h REQUIRED)

add_library(spdlog_hidden INTERFACE)
target_include_directories(spdlog_hidden SYSTEM INTERFACE ${HBMSHIM_SPDLOG_INCLUDE})
target_compile_definitions(spdlog_hidden INTERFACE FMT_HEADER_ONLY SPDLOG_FMT_EXTERNAL SPDLOG_NO_TLS)
