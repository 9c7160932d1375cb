// Cards and groups as tables for people, for `hbmshim status` and `hbmshim top`.
#pragma once

#include <cstddef>
#include <limits>
#include <string>
#include <vector>

#include "tools/hbmshim/overview.h"

namespace hbmshim::command {

// Lines without newlines or control characters. The last columns of figures are left out, as far as that
// helps the start of each command to show within `width`.
std::vector<std::string> status_lines(const Overview& overview,
                                      std::size_t width = std::numeric_limits<std::size_t>::max());

}  // namespace hbmshim::command
