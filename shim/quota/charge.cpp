#include "shim/quota/charge.h"

#include <algorithm>

#include "shim/base/units.h"

namespace hbmshim::quota {

Charge::Charge(Account* account, std::uint64_t claim) : account_(account) {
  if (account == nullptr) return;
  if (claim > 0) account->refresh_if_stale();
  const std::lock_guard lock(account->mutex_);
  ++account->open_charges_;
  ++account->generation_;
  if (claim == 0) return;

  // The bound keeps absurd requests from wrapping a sum around.
  constexpr std::uint64_t kLargestClaim = std::uint64_t{1} << 50;
  const std::uint64_t charge = account->booked() + account->claims_ + claim;
  granted_ = claim <= kLargestClaim && account->ledger_.try_raise(account->card_, charge);
  last_refusal() = granted_ ? Refusal{} : Refusal{account, claim};
  if (!granted_) return;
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

void Charge::add(Category book, std::uint64_t bytes) {
  if (account_ == nullptr) return;
  const std::lock_guard lock(account_->mutex_);
  change(book, account_->entry(book) + bytes);
}

void Charge::remove(Category book, std::uint64_t bytes) {
  if (account_ == nullptr) return;
  const std::lock_guard lock(account_->mutex_);
  change(book, saturating_sub(account_->entry(book), bytes));
}

void Charge::set(Category book, std::uint64_t bytes) {
  if (account_ == nullptr) return;
  const std::lock_guard lock(account_->mutex_);
  change(book, bytes);
}

// Growth is paid out of the claim first, so that it never counts twice.
void Charge::change(Category book, std::uint64_t bytes) {
  const std::uint64_t paid = std::min(claim_, saturating_sub(bytes, account_->entry(book)));
  claim_ -= paid;
  account_->claims_ -= paid;
  account_->entry(book) = bytes;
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

Refusal& last_refusal() {
  static constinit thread_local Refusal refusal;
  return refusal;
}

}  // namespace hbmshim::quota
