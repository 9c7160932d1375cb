// Groups as JSON. The only file that knows nlohmann-json, which is slow to compile.
#pragma once

#include <string>

#include "shim/ledger/report.h"

namespace hbmshim::command {

std::string status_json(const ledger::Survey& survey);

}  // namespace hbmshim::command
