// Figures for a terminal.
#pragma once

#include <cstdint>
#include <string>

#include "text/size.h"
#include "text/table.h"
#include "tracer/paging/words.h"
#include "tracer/read/summary.h"

namespace hbmshim::report {

using paging::counted;
using paging::time_text;

// "+1.5 MiB", "-12 B", "0".
std::string growth_text(std::int64_t bytes);
// "at 1.2 s, in range 'forward', after mark 'epoch 3'".
std::string moment_text(const analysis::Moment& moment);
// "device 0", "pinned host memory".
std::string device_text(std::int32_t device);

}  // namespace hbmshim::report
