// Groups as JSON. The only file that knows nlohmann-json, which is slow to compile.
#pragma once

#include <string>

#include "shim/quota/report.h"

namespace hbmshim::command {

std::string status_json(const quota::Survey& survey);

}  // namespace hbmshim::command
