// Tells of a SIGTERM or SIGINT for which the program has a handler.
//
// Python's handlers, and any that only sets a flag, can act only once a held GPU call has returned, and that
// call may be on any thread. So while the process is away, such a handler is called through one of ours.
#pragma once

namespace hbmshim::swap {

// `listener` runs in the handler. Both are for one thread at a time.
void watch_signals(void (*listener)(int signal));
void stop_watching_signals();

}  // namespace hbmshim::swap
