// The last refusal and the tensors of one process, for a terminal.
#pragma once

#include "tools/report/style.h"
#include "tracer/read/summary.h"

namespace hbmshim::report {

// What follows the title of its section: who asked, the whole card, and who held it.
std::string last_refusal_text(const analysis::Analysis& analysis, const analysis::ProcessSummary& process,
                              const Style& style);

// The cards and the sites at the peak of its tensors.
std::string tensor_peak_text(const analysis::Analysis& analysis, const analysis::ProcessSummary& process,
                             const Style& style);

}  // namespace hbmshim::report
