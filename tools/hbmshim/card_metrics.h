// The metrics of cards, and of all processes on them.
#pragma once

#include "tools/hbmshim/exposition.h"
#include "tools/hbmshim/overview.h"

namespace hbmshim::command {

void add_card_metrics(const std::vector<CardOverview>& cards, Exposition& metrics);

}  // namespace hbmshim::command
