// Applies one config file to the settings.
#pragma once

#include <string>
#include <string_view>

#include "shim/config/settings.h"

namespace hbmshim::config {

// `text` is what the file at `path` holds. Messages start with that path and a line number, and a relative
// path in a value is taken from the file's folder.
void apply_config(std::string_view text, const std::string& path, Loaded& loaded);

}  // namespace hbmshim::config
