// How one process wakes another, which otherwise looks for news only once in timeouts::kLookout.
#pragma once

#include <cstdint>

#include "shim/base/poll.h"

namespace hbmshim::meeting {

// Names a process, or a request. It is picked at random, since pids repeat across containers.
using Id = std::uint32_t;
inline constexpr int kIdBits = 28;

Id random_id();
Id own_id();

// The doorbell is an abstract Unix socket, so it needs no file. A ring says nothing but "look now", and is
// lost between network namespaces.
void ring(Id process);
// For one thread only. Returns whether it has rung.
bool wait_for_ring(Clock::duration longest);

}  // namespace hbmshim::meeting
