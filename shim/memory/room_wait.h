// The two remedies that wait for other processes to give memory back.
#pragma once

#include "shim/memory/reclaimer.h"

namespace hbmshim::memory {

// After Supply::ask_neighbours. Returns whether `attempt` has succeeded.
bool wait_for_answers(Supply& supply, const Timer& timer, FunctionRef<bool()> attempt);

// Calls `search` again whenever it has a chance, until it says that the request is served. Also ends at
// `deadline`, on Ctrl-C, and when the limit falls below the request. Returns whether it was served.
bool wait_for_room(Supply& supply, const Timer& timer, const Shortage& shortage, Clock::time_point deadline,
                   FunctionRef<bool()> search);

}  // namespace hbmshim::memory
