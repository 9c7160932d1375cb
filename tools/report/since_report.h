// What `hbmshim report --since` prints.
#pragma once

#include <string>

#include "tools/report/style.h"
#include "tracer/read/since.h"

namespace hbmshim::report {

std::string since_text(const analysis::Analysis& analysis, const analysis::SinceObserver& since,
                       const Style& style);
std::string since_json(const analysis::Analysis& analysis, const analysis::SinceObserver& since,
                       const Style& style);

}  // namespace hbmshim::report
