// What each usage held at one moment. Taking it costs nothing, since a usage's value is copied only when it
// first changes afterwards. A growing program sets a new peak with every allocation.
#pragma once

#include <cstdint>
#include <vector>

#include "tracer/read/summary.h"

namespace hbmshim::analysis {

class Snapshot {
 public:
  void take() { ++number_; }

  // Call before a usage's `live` changes.
  void preserve(std::size_t usage, const Amount& live) {
    if (usage >= copies_.size()) copies_.resize(usage + 1);
    if (copies_[usage].number != number_) copies_[usage] = {number_, live};
  }

  // After `preserve`, for a block that is known by now to have belonged to another usage at that moment.
  void move(std::size_t from, std::size_t to, const Amount& amount) {
    copies_[from].amount -= amount;
    copies_[to].amount += amount;
  }

  [[nodiscard]] Amount of(std::size_t usage, const Amount& live) const {
    return usage < copies_.size() && copies_[usage].number == number_ ? copies_[usage].amount : live;
  }

  // Copies whose `live` is that of the moment.
  [[nodiscard]] std::vector<Usage> of(std::vector<Usage> usages) const {
    for (std::size_t index = 0; index < usages.size(); ++index)
      usages[index].live = of(index, usages[index].live);
    return usages;
  }

 private:
  struct Copy {
    std::uint64_t number = 0;
    Amount amount;
  };

  std::uint64_t number_ = 1;  // the first is of the start, when nothing was alive
  std::vector<Copy> copies_;
};

}  // namespace hbmshim::analysis
