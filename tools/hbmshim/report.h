// The command's own messages, which go to standard error since standard output is the program's.
#pragma once

#include <cstdio>
#include <string>

namespace hbmshim::command {

inline void report_error(const std::string& line) {
  std::fprintf(stderr, "hbmshim: error: %s\n", line.c_str());
}

inline void report_warning(const std::string& line) {
  std::fprintf(stderr, "hbmshim: warning: %s\n", line.c_str());
}

}  // namespace hbmshim::command
