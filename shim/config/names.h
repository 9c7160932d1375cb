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

// Whether a name that is no setting was likely meant to set a limit: limt, memory_limit, quota.
bool resembles_limit(std::string_view name);

// Whether a variable is at most two letters away from HBMSHIM_LIMIT, wherever they are.
bool resembles_limit_variable(std::string_view name);

}  // namespace hbmshim::config
