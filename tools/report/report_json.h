// The report and the comparison as JSON. docs/reference/report-json.md lists the keys.
#pragma once

#include <string>

#include "tools/report/style.h"
#include "tracer/read/managed.h"

namespace hbmshim::report {

std::string report_json(const analysis::Analysis& analysis, const analysis::ManagedObserver& managed,
                        const Style& style);
std::string diff_json(const analysis::Analysis& before, const analysis::Analysis& after, const Style& style);

}  // namespace hbmshim::report
