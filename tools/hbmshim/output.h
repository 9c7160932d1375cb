// The command's results, which go to standard output.
#pragma once

#include <cstdio>
#include <string>

#include "tools/hbmshim/failure.h"

namespace hbmshim::command {

inline void write_output(const std::string& text) {
  if (std::fputs(text.c_str(), stdout) == EOF || std::fflush(stdout) != 0) {
    throw Failure("cannot write to standard output");
  }
}

}  // namespace hbmshim::command
