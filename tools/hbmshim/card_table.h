// Cards with all their processes, as tables for people.
#pragma once

#include "tools/hbmshim/overview.h"

namespace hbmshim::command {

// Lines without newlines or control characters.
std::vector<std::string> card_lines(const std::vector<CardOverview>& cards);

}  // namespace hbmshim::command
