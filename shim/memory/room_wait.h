// The wait that HBMSHIM_WAIT allows a request.
#pragma once

#include "shim/memory/reclaimer.h"

namespace hbmshim::memory {

// Calls `search` again whenever it has a chance, until it says that the request is served. Also ends at
// `deadline`, on Ctrl-C, and when the limit falls below the request. Returns whether it was served.
bool wait_for_room(Supply& supply, const Timer& timer, const Shortage& shortage, Clock::time_point deadline,
                   FunctionRef<bool()> search);

}  // namespace hbmshim::memory
