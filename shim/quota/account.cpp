#include "shim/quota/account.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "shim/base/timeouts.h"
#include "shim/base/units.h"

namespace hbmshim::quota {
namespace {

// A refresh costs some tens of microseconds, which a run of small allocations should not pay each time.
constexpr auto kFreshFor = std::chrono::milliseconds(1);

}  // namespace

Allowance Account::allowance() {
  const std::lock_guard lock(mutex_);
  const ledger::Balance balance = this->balance();
  const std::uint64_t used = balance.others + written_;
  return {balance.limit, saturating_sub(balance.limit, used), saturating_sub(used, balance.limit),
          balance.others};
}

std::uint64_t Account::held(Category category) const {
  const std::lock_guard lock(mutex_);
  return held_[static_cast<std::size_t>(category)];
}

void Account::set(Category category, std::uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(entry(category), bytes) == bytes) return;
  ++generation_;
  write_charge();
}

void Account::mark_stale() {
  const std::lock_guard lock(mutex_);
  refreshed_ = {};
}

std::optional<Account::StableReading> Account::stable_reading() const {
  const std::lock_guard lock(mutex_);
  if (open_charges_ > 0) return std::nullopt;
  const auto held = [&](Category which) { return held_[static_cast<std::size_t>(which)]; };
  return StableReading{generation_, held(Category::kChunks) + held(Category::kFixed), open_frees_ > 0};
}

void Account::set_overhead(const StableReading& since, std::uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  if (generation_ != since.generation) return;
  entry(Category::kOverhead) = since.is_freeing ? std::max(entry(Category::kOverhead), bytes) : bytes;
  refreshed_ = Clock::now();
  has_had_reading_ = true;
  write_charge();
}

void Account::publish(const PoolUse& pool) {
  const std::lock_guard lock(mutex_);
  const std::uint64_t chunks = entry(Category::kChunks);
  busy_chunks_ = saturating_sub(chunks, pool.idle);
  figures_.peak = std::max(figures_.peak, total() - chunks + std::max(pool.peak_busy, busy_chunks_));
  figures_.live =
      pool.live + entry(Category::kFixed) + entry(Category::kManaged) + entry(Category::kDriverPools);
  figures_.idle = chunks - busy_chunks_;
  figures_.holes = saturating_sub(busy_chunks_, pool.live);
  figures_.overhead = entry(Category::kOverhead);
  figures_.managed = entry(Category::kManaged);
  if (std::exchange(published_, figures_) != figures_) ledger_.publish(card_, figures_);
}

void Account::publish_spilled(std::uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(figures_.spilled, bytes) == bytes) return;
  published_.spilled = bytes;
  ledger_.publish(card_, published_);
}

std::uint64_t Account::count_refusal() {
  const std::lock_guard lock(mutex_);
  published_.refusals = ++figures_.refusals;
  ledger_.publish(card_, published_);
  return figures_.refusals;
}

ledger::Balance Account::balance() {
  const ledger::Balance balance = ledger_.balance(card_);
  has_limit_.store(balance.limit != ledger::kNoLimit, std::memory_order_relaxed);
  return balance;
}

// Threads whose charges always overlap would never allow a StableReading, and the overhead would go
// unmeasured for as long as they last. So under a limit each holds its claim back until there has been one.
void Account::refresh_if_stale(FunctionRef<void()> refresh) {
  const auto start = Clock::now();
  const auto is_done = [&] {
    std::unique_lock lock(mutex_);
    if (refreshed_ + kFreshFor > start) return true;
    const bool holds_back =
        balance().limit != ledger::kNoLimit && has_had_reading_ && start >= no_holding_until_;
    if (holds_back && open_charges_ > 0) return false;
    const std::uint64_t generation = generation_;
    lock.unlock();
    refresh();
    lock.lock();
    // If no charge was in its way, the probe has no reading to give.
    return !holds_back || generation_ == generation || refreshed_ + kFreshFor > start;
  };
  if (poll_until(timeouts::kOpenCharges, is_done)) return;
  refresh();
  const std::lock_guard lock(mutex_);
  no_holding_until_ = Clock::now() + timeouts::kRestFromOpenCharges;
}

std::uint64_t Account::total() const { return std::accumulate(held_.begin(), held_.end(), std::uint64_t{0}); }

void Account::write_charge() {
  const std::uint64_t chunks = entry(Category::kChunks);
  figures_.peak = std::max(figures_.peak, total() - chunks + std::min(busy_chunks_, chunks));
  const std::uint64_t charge = total() + claims_;
  if (std::exchange(written_, charge) != charge) ledger_.set(card_, charge);
  if (std::exchange(told_, total()) != total() && listener_) listener_();
}

}  // namespace hbmshim::quota
