#include "shim/quota/charge.h"

#include <algorithm>

#include "shim/base/units.h"

namespace hbmshim::quota {

Charge::Charge(Account* account, std::uint64_t claim) : account_(account) {
  if (account == nullptr) return;

  const std::lock_guard lock(account->mutex_);
  ++account->open_charges_;
  ++account->generation_;
  if (claim == 0) return;

  // The bound keeps absurd requests from wrapping a sum around.
  constexpr std::uint64_t kLargestClaim = std::uint64_t{1} << 50;
  const std::uint64_t charge = account->total() + account->claims_ + claim;
  if (claim > kLargestClaim || !account->ledger_.try_raise(account->card_, charge)) {
    status_ = account->balance().limit == ledger::kNoLimit
                  ? CUDA_ERROR_OUT_OF_MEMORY
                  : Status({Shortage::Of::kLimit, static_cast<CUdevice>(account->card_), claim});
    return;
  }
  claim_ = claim;
  account->claims_ += claim;
  account->written_ = charge;
}

Charge::~Charge() {
  if (account_ == nullptr) return;
  const std::lock_guard lock(account_->mutex_);
  account_->claims_ -= claim_;
  --account_->open_charges_;
  account_->write_charge();
}

void Charge::add(Category category, std::uint64_t bytes) {
  if (account_ == nullptr) return;
  const std::lock_guard lock(account_->mutex_);
  change(category, account_->entry(category) + bytes);
}

void Charge::remove(Category category, std::uint64_t bytes) {
  if (account_ == nullptr) return;
  const std::lock_guard lock(account_->mutex_);
  change(category, saturating_sub(account_->entry(category), bytes));
}

void Charge::set(Category category, std::uint64_t bytes) {
  if (account_ == nullptr) return;
  const std::lock_guard lock(account_->mutex_);
  change(category, bytes);
}

// Growth is paid out of the claim first, so that it never counts twice.
void Charge::change(Category category, std::uint64_t bytes) {
  const std::uint64_t paid = std::min(claim_, saturating_sub(bytes, account_->entry(category)));
  claim_ -= paid;
  account_->claims_ -= paid;
  account_->entry(category) = bytes;
}

Freeing::Freeing(Account* account) : account_(account) {
  if (account == nullptr) return;
  const std::lock_guard lock(account->mutex_);
  ++account->open_frees_;
  ++account->generation_;
}

Freeing::~Freeing() {
  if (account_ == nullptr) return;
  const std::lock_guard lock(account_->mutex_);
  --account_->open_frees_;
}

}  // namespace hbmshim::quota
