#include "shim/memory/free_wait.h"

namespace hbmshim::memory {

std::size_t FreeWait::count() {
  device_.streams().give_up_reserves();
  counted_at_ = work::DeferredFrees::now();
  awaited_.reset();
  return waiting({}).total();
}

std::size_t FreeWait::left() {
  if (!awaited_) awaited_ = those_that_can_help();
  const work::WaitingBlocks blocks = waiting(*awaited_);
  if (blocks.for_stream > 0 && !deadline_) deadline_ = Clock::now() + timeouts::kStreamFrees;
  return deadline_ && Clock::now() < *deadline_ ? blocks.total() : blocks.for_context;
}

bool FreeWait::has_timed_out() const {
  return deadline_ && Clock::now() >= *deadline_ && waiting({}).for_stream > 0;
}

work::WaitingBlocks FreeWait::waiting(const Kinds& kinds) const {
  work::WaitingBlocks all;
  if (kinds.blocks) all = device_.shared().contexts.waiting_blocks(device_.ordinal(), counted_at_);
  if (kinds.fences) all.for_stream += device_.streams().waiting(Clock::time_point::min(), counted_at_);
  return all;
}

FreeWait::Kinds FreeWait::those_that_can_help() const {
  const std::optional<pool::MemorySnapshot> now = request_.bytes > 0 ? supply_.snapshot() : std::nullopt;
  if (!now) return {};
  return {blocks_can_help(*now), now->obtainable(pool::kUnusedReach) >= request_.bytes};
}

// In doubt they can, so that nothing is refused that would have fitted.
bool FreeWait::blocks_can_help(pool::MemorySnapshot now) const {
  // They may also empty pages of small blocks, and spill chunks on the card or on the host.
  const heap::Usage spill = usage_of(device_.spill_pool());
  const std::uint64_t unused_spill = saturating_sub(spill.mapped, spill.live);
  now.idle += device_.unused_in_caches() + usage_of(device_.pool()).scraps + unused_spill;
  // What is mapped serves a request even while the group is over its limit.
  if (std::max(now.idle + now.holes, now.obtainable(pool::kFullReach)) >= request_.bytes) return true;

  const pool::Reach margin = pool::spill_margin(device_.card().bytes, now.allowance.limit);
  pool::Reach reach = pool::kFullReach;
  reach.card_margin = margin.card_margin;
  reach.limit_margin = margin.limit_margin;
  const std::uint64_t on_host = request_.may_spill ? device_.shared().spill_budget.left() + unused_spill : 0;
  return now.obtainable(reach) >= saturating_sub(request_.bytes, on_host);
}

}  // namespace hbmshim::memory
