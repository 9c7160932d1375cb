// Cards and groups as JSON. The only file that knows nlohmann-json, which is slow to compile.
#pragma once

#include <string>

#include "tools/hbmshim/overview.h"

namespace hbmshim::command {

std::string status_json(const Overview& overview);

}  // namespace hbmshim::command
