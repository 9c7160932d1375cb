// What every form of report says in words beside its figures.
#pragma once

#include "tracer/read/summary.h"

namespace hbmshim::analysis {

struct Remark {
  std::string topic;
  std::string text;
};

// One for each framework that may keep blocks in a cache which does not report them. Its name is the topic.
std::vector<Remark> hidden_caches(const Stacks& stacks, std::span<const ProcessSummary> processes);

// Only what the figures support. The topics are "stranded", "growth", "batch" and "graphs".
std::vector<Remark> advice_for(const Stacks& stacks, const ProcessSummary& process);

}  // namespace hbmshim::analysis
