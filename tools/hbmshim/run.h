// `hbmshim run`: becomes a program, with the library preloaded.
#pragma once

#include <string>
#include <vector>

#include "tools/hbmshim/setting_option.h"

namespace hbmshim::command {

struct RunRequest {
  std::vector<SettingOption> options;
  std::vector<std::string> program;  // with its arguments; not empty
};

// Returns an exit status, or throws Failure, only if the program was not started.
int run(RunRequest request);

}  // namespace hbmshim::command
