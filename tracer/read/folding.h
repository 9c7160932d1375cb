// Finds the user's own line in a stack, and the library that made the call.
#pragma once

#include <vector>

#include "tracer/read/stacks.h"

namespace hbmshim::analysis {

// Sets `folded`, `own`, `inner` and `library` from `frames`, which must not be empty.
void fold(Stack& stack, const std::vector<Frame>& frames);

}  // namespace hbmshim::analysis
