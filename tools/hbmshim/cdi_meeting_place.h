// The folder of the machine that a CDI device gives to its containers.
#pragma once

#include <string>

#include "shim/config/settings.h"

namespace hbmshim::command {

// The absolute path of the one that the machine's own jobs and commands use under these settings.
std::string find_meeting_place(const config::Settings& settings);

// Makes it for all users if it is missing, or throws Failure. Warns if it gives containers more than they
// need, if some of their users cannot write to it, and if it will not be there after a reboot.
void prepare_meeting_place(const std::string& place);

}  // namespace hbmshim::command
