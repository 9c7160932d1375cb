// Reads traces once, from start to end, in time and memory that grow linearly at most.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "tracer/format/thinned.h"
#include "tracer/read/replay.h"
#include "tracer/read/summary.h"

namespace hbmshim::analysis {

struct Options {
  std::vector<std::int64_t> ranks;  // only these; all if empty
  std::vector<std::uint64_t> pids;  // the same
  std::uint64_t short_lived_ns = trace::kShortLivedNs;
  // Searched, before /usr/lib/debug, for binaries that have moved and for separate debug files.
  std::vector<std::string> symbol_folders;
  std::vector<Observer*> observers;
  // Called about once for each MiB.
  std::function<void(std::uint64_t bytes_read, std::uint64_t bytes_in_all)> progress;
};

// Each path is a trace, or a folder that is searched for traces. A file that cannot be read is left
// out, and a damaged one is read up to the damage, each with a warning. Throws TraceError if none is left.
Analysis analyse(const std::vector<std::string>& paths, const Options& options = {});

}  // namespace hbmshim::analysis
