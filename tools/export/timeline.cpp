#include "tools/export/timeline.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace hbmshim::exports {

std::vector<bool> choose_levels(const std::vector<Level>& levels, std::size_t parts) {
  std::vector<bool> chosen(levels.size());
  if (levels.empty()) return chosen;

  // Powers of two, so that a later, coarser cut joins whole stretches.
  const auto shift_for = [parts](std::uint64_t end) {
    return std::min<int>(std::bit_width(end / parts), 63);
  };
  const int time_shift = shift_for(levels.back().time_ns);
  const int event_shift = shift_for(levels.back().event);
  const auto stretch_of = [&](const Level& level) {
    return std::pair(level.time_ns >> time_shift, level.event >> event_shift);
  };

  for (std::size_t index = 0; index < levels.size();) {
    const auto stretch = stretch_of(levels[index]);
    std::size_t most_live = index;
    std::size_t least_live = index;
    std::size_t most_held = index;
    // Each is a sum and the first index that has it.
    std::pair most_tensors(levels[index].tensors.sum(), index);
    std::pair least_tensors = most_tensors;
    for (; index < levels.size() && stretch_of(levels[index]) == stretch; ++index) {
      const Level& level = levels[index];
      if (level.live > levels[most_live].live) most_live = index;
      if (level.live < levels[least_live].live) least_live = index;
      if (level.held >= levels[most_held].held) most_held = index;
      const std::uint64_t tensors = level.tensors.sum();
      if (tensors > most_tensors.first) most_tensors = {tensors, index};
      if (tensors < least_tensors.first) least_tensors = {tensors, index};
      if (level.pinned) chosen[index] = true;
    }
    for (const std::size_t kept : {most_live, least_live, most_held, index - 1}) chosen[kept] = true;
    if (most_tensors.first > 0) chosen[most_tensors.second] = chosen[least_tensors.second] = true;
  }
  return chosen;
}

void Timeline::add(const Level& level) {
  levels_.push_back(level);
  if (levels_.size() > 2 * most_) limit(most_);
}

void Timeline::limit(std::size_t most) {
  most_ = std::min(most_, most);
  for (std::size_t parts = most_ / 3 + 1; parts > 0 && levels_.size() > most_; parts /= 2) {
    const std::vector<bool> chosen = choose_levels(levels_, parts);
    std::size_t kept = 0;
    for (std::size_t index = 0; index < levels_.size(); ++index) {
      if (chosen[index]) levels_[kept++] = levels_[index];
    }
    levels_.resize(kept);
  }
  if (levels_.capacity() > 8 * most_) levels_.shrink_to_fit();
}

}  // namespace hbmshim::exports
