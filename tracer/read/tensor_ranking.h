// Sums a process's tensors by the user's line, and within that by the model's functions and lines.
#pragma once

#include "tracer/read/summary.h"

namespace hbmshim::analysis {

struct TensorGroup {
  FrameId frame = 0;  // for a function, that of its largest line
  StackId stack = 0;  // the one that holds most
  Amount amount;
  ByKind kinds;
  std::vector<TensorGroup> parts;  // largest first: a site's functions, or a function's lines
};

// The sites, largest first. `measure` is, for example, &TensorUsage::at_peak.
std::vector<TensorGroup> rank_tensors(const Stacks& stacks, const TensorSummary& tensors,
                                      Amount TensorUsage::*measure, std::optional<std::int32_t> device = {});

}  // namespace hbmshim::analysis
