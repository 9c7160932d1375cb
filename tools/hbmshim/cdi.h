// `hbmshim cdi`: writes a device of the Container Device Interface, which gives a container the library, its
// settings and the machine's meeting place.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/hbmshim/setting_option.h"

namespace hbmshim::command {

struct CdiRequest {
  std::string device;
  std::string folder = "/etc/cdi";
  std::optional<std::string> runtime_dir;
  std::vector<SettingOption> options;
};

// Those that a device can have: all but the runtime folder and a further config file.
std::vector<const config::SettingSpec*> device_settings();

int cdi(const CdiRequest& request);

}  // namespace hbmshim::command
