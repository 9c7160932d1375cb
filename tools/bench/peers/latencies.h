// The times of single calls.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "peers/workloads.h"

namespace peers {

class Latencies {
 public:
  // Of so many calls the 99.9th percentile is the fourth slowest, so that one interrupt does not decide it.
  static constexpr std::size_t kEnough = 4000;

  void operator()(const Call& call, double seconds) {
    (call.frees() ? frees_ : allocations_).push_back(seconds);
  }

  void take_from(Latencies& other) {
    allocations_.insert(allocations_.end(), other.allocations_.begin(), other.allocations_.end());
    frees_.insert(frees_.end(), other.frees_.begin(), other.frees_.end());
    other.clear();
  }

  std::size_t size() const { return allocations_.size() + frees_.size(); }

  // Adds p50, p99 and p999 if there are enough calls, and forgets the calls.
  void move_to(Figures& figures, const std::string& suffix = "") {
    if (size() >= kEnough) {
      // Half of the calls are frees, so the median of all would jump between the two kinds.
      figures["p50" + suffix] = (quantile(allocations_, 500) + quantile(frees_, 500)) / 2;
      std::vector<double>& all = allocations_;
      all.insert(all.end(), frees_.begin(), frees_.end());
      figures["p99" + suffix] = quantile(all, 990);
      figures["p999" + suffix] = quantile(all, 999);
    }
    clear();
  }

 private:
  static double quantile(std::vector<double>& seconds, std::size_t thousandths) {
    const auto place = seconds.begin() + static_cast<std::ptrdiff_t>(seconds.size() * thousandths / 1000);
    std::ranges::nth_element(seconds, place);
    return *place;
  }

  void clear() {
    allocations_.clear();
    frees_.clear();
  }

  std::vector<double> allocations_;
  std::vector<double> frees_;
};

}  // namespace peers
