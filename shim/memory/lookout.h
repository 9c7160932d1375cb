// The one thread that stays half awake for all keepers, so that an idle process costs the same on any number
// of devices.
#pragma once

#include <functional>

#include "shim/memory/presence.h"

namespace hbmshim::memory {

// From now on `presence` hears of the process's GPU calls, and is woken when the doorbell rings or `has_news`
// says so. That is asked every timeouts::kLookout. False if the thread cannot be started.
bool start_lookout(Presence& presence, std::function<bool()> has_news);

// Each keeper calls it before its round.
void watch_for_gpu_calls();

}  // namespace hbmshim::memory
