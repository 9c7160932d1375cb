// Groups in Prometheus's text format, version 0.0.4.
#pragma once

#include <string>

#include "tools/hbmshim/overview.h"

namespace hbmshim::command {

std::string metrics_text(const Overview& overview);

}  // namespace hbmshim::command
