// What was charged for one allocation that the driver served.
#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "shim/base/units.h"
#include "shim/quota/charge.h"

namespace hbmshim::quota {

// It leaves the account with the last reference to it. So a page that small cuMemAlloc blocks share, or a
// handle that is still mapped after cuMemRelease, stays charged for as long as the card holds it.
class ChargedAllocation {
 public:
  using Ref = std::shared_ptr<ChargedAllocation>;

  ChargedAllocation(Charge& charge, Category category, std::uint64_t bytes)
      : account_(charge.account()), category_(category), bytes_(bytes) {
    charge.add(category, bytes);
  }
  ChargedAllocation(const ChargedAllocation&) = delete;
  ChargedAllocation& operator=(const ChargedAllocation&) = delete;
  ~ChargedAllocation() {
    Charge(account_).remove(category_, bytes_);
    if (on_end_) on_end_();
  }

  // When the memory leaves the card or comes back. For one thread at a time.
  void resize(Charge& charge, std::uint64_t bytes) {
    charge.add(category_, saturating_sub(bytes, bytes_));
    charge.remove(category_, saturating_sub(std::exchange(bytes_, bytes), bytes));
  }

  // Null for memory that is only traced.
  Account* account() const { return account_; }
  // Before the reference is shared.
  void on_end(std::function<void()> action) { on_end_ = std::move(action); }

 private:
  Account* account_;
  std::function<void()> on_end_;
  Category category_;
  std::uint64_t bytes_;
};

}  // namespace hbmshim::quota
