// Follows the marks and named ranges of one process.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "tracer/format/records.h"
#include "tracer/read/summary.h"

namespace hbmshim::analysis {

class Ranges {
 public:
  // A Moment that is cheap to take.
  struct Position {
    std::uint64_t time_ns = 0;
    const std::string* range = nullptr;
    const std::string* mark = nullptr;
    std::uint64_t step = 0;
  };

  void add(const trace::Mark& mark, std::uint64_t time_ns, std::uint64_t live_bytes);
  // The figures so far lack blocks, so the ranges that have begun are left out of the summaries.
  void forget();
  // After each allocation.
  void rise_to(std::uint64_t live_bytes) { highest_since_mark_ = std::max(highest_since_mark_, live_bytes); }

  [[nodiscard]] Position position(trace::Id thread, std::uint64_t time_ns, std::uint64_t step) const;
  [[nodiscard]] static Moment moment(const Position& position);
  // Highest peak first.
  [[nodiscard]] std::vector<RangeSummary> summaries() const;

 private:
  struct Open {
    RangeSummary* summary;
    std::uint64_t time_ns;
    std::uint64_t live_bytes;
    std::uint64_t first_stretch;
    bool counts = true;
  };
  // The time between two marks, of any threads.
  struct Stretch {
    std::uint64_t number;
    std::uint64_t highest;
  };

  RangeSummary& named(const std::string& name);

  std::map<std::string, RangeSummary> by_name_;  // instant marks too, with a count of 0
  std::unordered_map<trace::Id, std::vector<Open>> open_;
  // Only those higher than every later one, so the first from some number on is the highest since then.
  std::vector<Stretch> stretches_;
  std::uint64_t stretch_ = 0;
  std::uint64_t highest_since_mark_ = 0;
  const std::string* latest_mark_ = nullptr;
};

}  // namespace hbmshim::analysis
