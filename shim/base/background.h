// The library's own threads, and how they keep out of the driver while the process exits.
#pragma once

#include <functional>

#include "shim/base/turnstile.h"

namespace hbmshim {

// Starts a detached thread that takes no signals. False if the system refuses.
bool start_background_thread(const char* name, std::function<void()> body);

// The driver tears itself down in an exit handler and does not survive calls that are still in flight.
// A background thread therefore holds this pass while it uses the driver. Exit waits a bounded time for the
// passes that are out, and later ones are invalid.
Turnstile<1>::Pass enter_driver(PassKind kind = PassKind::kBrief);

bool process_is_exiting();

}  // namespace hbmshim
