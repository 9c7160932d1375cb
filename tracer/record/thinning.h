// Copies a trace into a shorter one, which keeps its end.
#pragma once

#include "tracer/record/trace_file.h"

namespace hbmshim::trace {

// Both throw TraceError.

// Writes to `draft` what the Selection keeps of the records that start before `cut`, and the sums of the
// others. `file` is valid up to `end`. Returns where the first record starts that it has not read.
std::uint64_t thin(int file, std::uint64_t cut, std::uint64_t end, TraceFile& draft);

void copy_records(int file, std::uint64_t start, std::uint64_t end, TraceFile& draft);

}  // namespace hbmshim::trace
