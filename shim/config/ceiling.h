// Which limit in the system's config file is a user's, and what it takes out of the user's hands.
#pragma once

#include <string>

#include "shim/config/settings.h"

namespace hbmshim::config {

// A line such as `limit[alice] = 50%` or `limit[@students] = 10%`.
struct PersonalLimit {
  std::string account;
  Limit limit;
};

// The last line for the user, else the last for one of the user's Unix groups, else `general`.
Limit choose_ceiling(Limit general, const std::vector<PersonalLimit>& lines, uid_t user);

// Undoes, with a warning each, the settings that would lead around the ceiling. `system` is what the file at
// `path` sets by itself.
void hold_to_ceiling(const Settings& system, const std::string& path, Loaded& loaded);

// The same for what `system` says of swap and priorities, with or without a limit.
void hold_to_turns(const Settings& system, const std::string& path, Loaded& loaded);

// The same for a scheduler's grant, whose priority is also the highest that the job can have.
void hold_to_grant(const Settings& granted, const std::string& path, Loaded& loaded);

}  // namespace hbmshim::config
