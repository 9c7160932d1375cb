// What `hbmshim run --help` prints, made from the table of settings.
#pragma once

#include <string>
#include <string_view>

namespace hbmshim::command {

inline constexpr std::string_view kRunUsage = "hbmshim run [OPTIONS] -- PROGRAM [ARGUMENTS]";

std::string run_help();

}  // namespace hbmshim::command
