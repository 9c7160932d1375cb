// The last refusal and the tensors of one process, for a terminal.
#pragma once

#include "tools/report/style.h"
#include "tracer/read/tensor_ranking.h"

namespace hbmshim::report {

// `lead` and the user's line, its callers, and the line of the model within it.
std::string caller_text(const std::string& lead, const analysis::Analysis& analysis, analysis::StackId stack,
                        const Style& style);

std::string tensor_table(const analysis::Analysis& analysis, const std::vector<analysis::TensorGroup>& sites,
                         const Style& style);

// What follows the title of its section: who asked, the whole card, and who held it.
std::string last_refusal_text(const analysis::Analysis& analysis, const analysis::ProcessSummary& process,
                              const Style& style);

// The cards and the sites at the peak of its tensors.
std::string tensor_peak_text(const analysis::Analysis& analysis, const analysis::ProcessSummary& process,
                             const Style& style);

}  // namespace hbmshim::report
