// Groups in Prometheus's text format, version 0.0.4.
#pragma once

#include <string>

#include "shim/quota/report.h"

namespace hbmshim::command {

std::string metrics_text(const quota::Survey& survey);

}  // namespace hbmshim::command
