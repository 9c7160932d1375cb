#include "shim/quota/account.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "shim/base/units.h"

namespace hbmshim::quota {
namespace {

// A refresh costs some tens of microseconds, which a run of small allocations should not pay each time.
constexpr auto kFreshFor = std::chrono::milliseconds(1);

// The call of an open charge may wait for the GPU, and the GPU may be waiting for this very thread.
constexpr auto kReadingTimeout = std::chrono::milliseconds(50);
constexpr auto kRestAfterFailure = std::chrono::seconds(1);
constexpr auto kReadingPoll = std::chrono::microseconds(20);

}  // namespace

Account::Account(ledger::Ledger& ledger, std::size_t card, std::function<void()> refresh)
    : ledger_(ledger), card_(card), refresh_(std::move(refresh)) {}

Allowance Account::allowance() {
  const std::lock_guard lock(mutex_);
  const ledger::Balance balance = this->balance();
  const std::uint64_t used = balance.others + written_;
  return {balance.limit, saturating_sub(balance.limit, used), saturating_sub(used, balance.limit),
          balance.others, balance.others_unused};
}

std::uint64_t Account::held(Category book) const {
  const std::lock_guard lock(mutex_);
  return books_[static_cast<std::size_t>(book)];
}

void Account::set(Category book, std::uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(entry(book), bytes) == bytes) return;
  ++generation_;
  write_charge();
}

void Account::doubt() {
  const std::lock_guard lock(mutex_);
  refreshed_ = {};
}

std::optional<Account::StableReading> Account::stable_reading() const {
  const std::lock_guard lock(mutex_);
  if (open_charges_ > 0) return std::nullopt;
  const auto book = [&](Category which) { return books_[static_cast<std::size_t>(which)]; };
  return StableReading{generation_, book(Category::kChunks) + book(Category::kFixed), open_frees_ > 0};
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
  figures_.peak = std::max(figures_.peak, booked() - chunks + std::max(pool.peak_busy, busy_chunks_));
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

// Threads whose charges always overlap would never let the books stand still, and the overhead would go
// unmeasured for as long as they last. So under a limit each holds its claim back until there is a reading.
void Account::refresh_if_stale() {
  const auto start = Clock::now();
  std::unique_lock lock(mutex_);
  while (refreshed_ + kFreshFor <= start) {
    const auto now = Clock::now();
    if (now >= start + kReadingTimeout) no_holding_until_ = now + kRestAfterFailure;
    const bool holds_back =
        balance().limit != ledger::kNoLimit && has_had_reading_ && now >= no_holding_until_;
    const bool must_wait = holds_back && open_charges_ > 0;
    const std::uint64_t generation = generation_;
    lock.unlock();
    must_wait ? sleep_for(kReadingPoll) : refresh_();
    lock.lock();
    // If nothing was in its way, the gauge has no reading to give.
    if (!holds_back || (!must_wait && generation_ == generation)) return;
  }
}

std::uint64_t Account::booked() const {
  return std::accumulate(books_.begin(), books_.end(), std::uint64_t{0});
}

void Account::write_charge() {
  const std::uint64_t chunks = entry(Category::kChunks);
  figures_.peak = std::max(figures_.peak, booked() - chunks + std::min(busy_chunks_, chunks));
  const std::uint64_t charge = booked() + claims_;
  if (std::exchange(written_, charge) != charge) ledger_.set(card_, charge);
}

}  // namespace hbmshim::quota
