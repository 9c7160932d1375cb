// The folder in which the processes of one user find each other.
#pragma once

#include <string>

#include "shim/base/descriptor.h"

namespace hbmshim {

// Opens the folder `chosen`, or the default one if that is empty, and creates it if it is missing. A default
// folder has a name that anybody could have taken first, so it is used only if it is the user's own and
// closed to others. On failure the result is invalid and `why_not` says why.
Descriptor open_runtime_dir(const std::string& chosen, std::string& why_not);

// The same, but creates nothing. A missing folder gives an invalid result and an empty `why_not`.
Descriptor find_runtime_dir(const std::string& chosen, std::string& why_not);

}  // namespace hbmshim
