// Gives the allocations, or the tensors, of a trace ids without gaps, though records were dropped between
// them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "tracer/format/error.h"

namespace hbmshim::analysis {

class Numbering {
 public:
  std::uint64_t next() {
    ++recorded_;
    return ++ids_;
  }

  void skip(std::uint64_t count) {
    if (count > kMost || recorded_ > kMost)
      throw trace::TraceError("more records were dropped than a process can make");
    recorded_ += count;
    if (count > 0) runs_.push_back({recorded_, ids_});
  }

  // 0 if there is no such record, or it was dropped.
  [[nodiscard]] std::uint64_t by_age(std::uint64_t age) const {
    if (age >= recorded_) return 0;
    const std::uint64_t number = recorded_ - age;
    const auto after = number > runs_.back().numbers_before
                           ? runs_.end()
                           : std::ranges::lower_bound(runs_, number, {}, &Run::numbers_before);
    const std::uint64_t id = after[-1].ids_before + (number - after[-1].numbers_before);
    return after == runs_.end() || id <= after->ids_before ? id : 0;
  }

  [[nodiscard]] std::uint64_t recorded() const { return recorded_; }

 private:
  static constexpr std::uint64_t kMost = std::uint64_t{1} << 56;

  struct Run {
    std::uint64_t numbers_before = 0;
    std::uint64_t ids_before = 0;
  };

  std::uint64_t recorded_ = 0;
  std::uint64_t ids_ = 0;
  std::vector<Run> runs_ = {{}};
};

}  // namespace hbmshim::analysis
