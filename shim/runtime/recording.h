// Starts a process's trace.
#pragma once

#include <memory>
#include <span>

#include "shim/config/settings.h"
#include "shim/driver/card.h"
#include "tracer/record/recorder.h"

namespace hbmshim::runtime {

// Null if the settings need none. A file that cannot be made gets a warning, and the recorder goes on
// without.
std::unique_ptr<trace::Recorder> start_recording(const config::Settings& settings,
                                                 std::span<const driver::Card> cards);

// For each cuInit, outside the lock that makes the others wait: one of them may hold the loader's.
void open_libraries(trace::Recorder& recorder, const config::Settings& settings);

}  // namespace hbmshim::runtime
