// Groups in Prometheus's text format, version 0.0.4.
#pragma once

#include <string>

#include "shim/ledger/report.h"

namespace hbmshim::command {

std::string metrics_text(const ledger::Survey& survey);

}  // namespace hbmshim::command
