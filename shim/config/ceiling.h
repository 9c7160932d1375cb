// What a limit in the system's config file takes out of the user's hands.
#pragma once

#include <string>

#include "shim/config/settings.h"

namespace hbmshim::config {

// Undoes, with a warning each, the settings that would lead around the ceiling. `system` is what the file at
// `path` sets by itself.
void hold_to_ceiling(const Settings& system, const std::string& path, Loaded& loaded);

}  // namespace hbmshim::config
