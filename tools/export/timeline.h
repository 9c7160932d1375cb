// The levels of one device over a trace of any length, in bounded memory and without losing a spike.
#pragma once

#include <cstddef>
#include <vector>

#include "tools/export/levels.h"

namespace hbmshim::exports {

// Cuts the levels into about `parts` stretches by time, and as many again by number, so that bursts and quiet
// hours both keep their shape. Chooses what is pinned and, in each stretch, the last level and those with the
// most live, the least live, the most held, and the most and least in tensors.
std::vector<bool> choose_levels(const std::vector<Level>& levels, std::size_t parts);

class Timeline {
 public:
  explicit Timeline(std::size_t most) : most_(most) {}

  // Up to twice the limit may gather between calls of limit().
  void add(const Level& level);
  void limit(std::size_t most);

  [[nodiscard]] const std::vector<Level>& levels() const { return levels_; }
  [[nodiscard]] std::uint64_t left_out() const {
    return levels_.empty() ? 0 : levels_.back().event - levels_.size();
  }

 private:
  std::size_t most_;
  std::vector<Level> levels_;
};

}  // namespace hbmshim::exports
