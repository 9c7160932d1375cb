// The refusals of a job besides the one that its report opens on, for a terminal.
#pragma once

#include "tools/report/style.h"
#include "tracer/read/summary.h"

namespace hbmshim::report {

// `told` is the process whose last refusal has a section of its own, if any.
std::string refusal_list(const analysis::Analysis& analysis, const analysis::ProcessSummary* told,
                         const Style& style);

}  // namespace hbmshim::report
