// A setting that was given as an option of the command.
#pragma once

#include <string>

#include "shim/config/table.h"

namespace hbmshim::command {

struct SettingOption {
  const config::SettingSpec* setting;
  std::string value;

  // Throws Failure for a value that cannot be read. The message names the option, and not its variable.
  void check() const;
};

}  // namespace hbmshim::command
