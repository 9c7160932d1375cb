#include "shim/streams/mem_pool.h"

#include <cstdlib>
#include <limits>
#include <utility>

namespace hbmshim::streams {
namespace {

// Far above any card, and far from overflowing.
constexpr std::uint64_t kUnbounded = std::numeric_limits<std::int64_t>::max() / 2 + 1;

std::int64_t in_steps(std::uint64_t bytes) {
  return static_cast<std::int64_t>(round_up(std::min(bytes, kUnbounded), MemPool::kStep));
}

}  // namespace

void MemPool::open(CUmemoryPool handle, std::uint64_t most) {
  const std::lock_guard lock(lock_);
  figures_ = {};
  drivers_used_ = drivers_reserved_ = 0;
  has_drivers_part_ = false;
  most_ = in_steps(most > 0 ? most : kUnbounded);
  turns_ = 0;
  is_crowded_ = false;
  handle_ = handle;
  is_closed_ = false;
}

void MemPool::close() {
  set_policy(false, 0);
  is_closed_ = true;
}

void MemPool::set_policy(bool is_served, std::uint64_t threshold) {
  threshold_ = threshold;
  served_ = is_served ? handle() : nullptr;
}

bool MemPool::has_room(std::uint64_t bytes) {
  const std::lock_guard lock(lock_);
  return figures_.taken + rounded(bytes) + drivers_used_ <= most_;
}

[[gnu::noinline]] bool MemPool::change_share(Share& share, std::int64_t used, std::int64_t taken) {
  {
    const std::lock_guard lock(share.lock);
    share.is_active = true;
    share.used += used;
    share.taken += taken;
    if (std::abs(share.taken) < kStep) return true;
    used = std::exchange(share.used, 0);
    taken = std::exchange(share.taken, 0);
  }
  const std::lock_guard lock(lock_);
  apply(used, taken);
  return true;
}

void MemPool::grow() {
  figures_.reserved = in_steps(figures_.taken);
  figures_.reserved_high = std::max(figures_.reserved_high, figures_.reserved + drivers_reserved_);
}

// A maximum size has to be checked against the exact figure.
void MemPool::note_turn(std::size_t shard) {
  last_shard_ = shard;
  if (++turns_ >= kCrowdedTurns && most_ == kUnbounded) is_crowded_ = has_shares_ = true;
}

int MemPool::collect_shares() {
  if (!has_shares_) return 0;
  std::int64_t used = 0;
  std::int64_t taken = 0;
  int active = 0;
  for (Share& share : shares_) {
    const std::lock_guard lock(share.lock);
    used += std::exchange(share.used, 0);
    taken += std::exchange(share.taken, 0);
    active += share.is_active ? 1 : 0;
  }
  apply(used, taken);
  return active;
}

MemPool::Figures MemPool::figures() {
  const std::lock_guard lock(lock_);
  collect_shares();
  return figures_;
}

void MemPool::set_drivers_part(std::uint64_t used, std::uint64_t reserved) {
  const std::lock_guard lock(lock_);
  drivers_used_ = static_cast<std::int64_t>(used);
  drivers_reserved_ = static_cast<std::int64_t>(reserved);
  has_drivers_part_ = reserved > 0;
  figures_.reserved_high = std::max(figures_.reserved_high, figures_.reserved + drivers_reserved_);
  apply(0, 0);
}

void MemPool::reset_peak(CUmemPool_attribute attribute) {
  const std::lock_guard lock(lock_);
  collect_shares();
  if (attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH) figures_.used_high = figures_.used + drivers_used_;
  if (attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH)
    figures_.reserved_high = figures_.reserved + drivers_reserved_;
}

std::uint64_t MemPool::shrink(std::uint64_t keep, std::uint64_t pending) {
  const std::lock_guard lock(lock_);
  if (figures_.reserved <= in_steps(keep)) return 0;
  collect_shares();
  const std::int64_t least = in_steps(std::max(std::max<std::int64_t>(figures_.taken, 0) + pending, keep));
  const std::int64_t before = std::exchange(figures_.reserved, std::min(figures_.reserved, least));
  return before - figures_.reserved;
}

bool MemPool::is_above_threshold() {
  const std::lock_guard lock(lock_);
  return figures_.reserved > in_steps(threshold());
}

void MemPool::review_crowding() {
  const std::lock_guard lock(lock_);
  turns_ = 0;
  if (!is_crowded_) return;
  is_crowded_ = collect_shares() > 1;
  for (Share& share : shares_) {
    const std::lock_guard share_lock(share.lock);
    share.is_active = false;
  }
}

}  // namespace hbmshim::streams
