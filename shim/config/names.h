// Finds the setting that a name stands for. Letter case, the HBMSHIM_ prefix, an option's leading dashes and
// the choice between underscore, dash and space make no difference.
#pragma once

#include <string_view>

#include "shim/config/table.h"

namespace hbmshim::config {

// Null if there is none.
const SettingSpec* find_setting(std::string_view name);

// The one to suggest for a name that is none.
const SettingSpec& nearest_setting(std::string_view name);

}  // namespace hbmshim::config
