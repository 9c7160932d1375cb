// Applies one config file to the settings.
#pragma once

#include <string>
#include <string_view>

#include "shim/config/ceiling.h"

namespace hbmshim::config {

// `text` is what the file at `path` holds. Messages start with that path and a line number, and a relative
// path in a value is taken from the file's folder.
// Only a file that is given `personal` may have such lines.
void apply_config(std::string_view text, const std::string& path, Loaded& loaded,
                  std::vector<PersonalLimit>* personal = nullptr);

}  // namespace hbmshim::config
