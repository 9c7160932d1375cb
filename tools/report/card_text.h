// What a process held on a card, and the calls that were refused, for a terminal.
#pragma once

#include <string>

#include "tools/report/style.h"
#include "tracer/read/summary.h"

namespace hbmshim::report {

// Rows that add up to nvidia-smi's figure.
std::string card_table(const analysis::CardUse& card);

std::string refusal_text(const analysis::Stacks& stacks, const analysis::RefusalSummary& refusal,
                         bool is_survived, const Style& style);

// What was alive then.
std::string holders_text(const analysis::Stacks& stacks, const analysis::RefusalSummary& refusal,
                         const Style& style);

}  // namespace hbmshim::report
