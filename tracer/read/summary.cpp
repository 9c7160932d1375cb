#include "tracer/read/summary.h"

#include <algorithm>

namespace hbmshim::analysis {

Swaps swaps_of(std::span<const ProcessSummary> processes) {
  Swaps sum;
  for (const ProcessSummary& process : processes) sum += process.swaps;
  return sum;
}

Pauses pauses_of(std::span<const ProcessSummary> processes) {
  Pauses sum;
  for (const ProcessSummary& process : processes) sum += process.pauses;
  return sum;
}

std::string ProcessSummary::label() const {
  if (process.pid == 0) return path;  // the trace ends before it says
  const std::string pid = "pid " + std::to_string(process.pid);
  if (process.rank < 0) return pid + " (" + process.host + ")";
  return "rank " + std::to_string(process.rank) + " (" + process.host + ", " + pid + ")";
}

bool ProcessSummary::lacks_calls() const {
  return truncated || (ending != trace::Ending::kNone && ending != trace::Ending::kExited);
}

std::string ProcessSummary::incompleteness() const {
  if (!damage.empty()) return damage + "; it was read up to there";
  if (truncated) return "the file is truncated, and was read up to the cut";
  switch (ending) {
    case trace::Ending::kExited:
      return "";
    case trace::Ending::kNone:
      return "the process was killed, skipped its exit handlers, or still runs";
    case trace::Ending::kSizeCap:
      return "recording stopped at the size cap";
    case trace::Ending::kWriteFailed:
      return "recording stopped when a write failed, as on a full disk";
  }
  return "recording stopped for a reason that this hbmshim does not know";
}

}  // namespace hbmshim::analysis
