#include "shim/memory/free_wait.h"

namespace hbmshim::memory {
namespace {

heap::Usage usage_of(const pool::Pool* pool) { return pool != nullptr ? pool->usage() : heap::Usage{}; }

}  // namespace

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
  const work::WaitingBlocks all = device_.shared().contexts.waiting_blocks(device_.ordinal(), counted_at_);
  const std::size_t fences =
      kinds.fences ? device_.streams().waiting(Clock::time_point::min(), counted_at_) : 0;
  return {kinds.context_frees ? all.for_context : 0, (kinds.stream_frees ? all.for_stream : 0) + fences};
}

// In doubt a free counts, so that nothing is refused that would have fitted.
FreeWait::Kinds FreeWait::those_that_can_help() const {
  std::optional<pool::MemorySnapshot> now = request_.bytes > 0 ? supply_.snapshot() : std::nullopt;
  if (!now) return {};
  const bool fences_can_help = now->obtainable(pool::kUnusedReach) >= request_.bytes;

  // Freed blocks may also empty pages of small blocks, and spill chunks on the card or on the host.
  const heap::Usage spill = usage_of(device_.spill_pool());
  const std::uint64_t unused_spill = saturating_sub(spill.mapped, spill.live);
  now->idle += device_.unused_in_caches() + usage_of(device_.pool()).scraps + unused_spill;
  const std::uint64_t on_host = request_.may_spill ? device_.shared().spill_budget.left() + unused_spill : 0;
  const pool::Reach margin = pool::spill_margin(device_.card().bytes, now->allowance.limit);

  const auto would_fit = [&](pool::Reach reach) {
    if (now->obtainable(reach) >= request_.bytes) return true;
    reach.card_margin = margin.card_margin;
    reach.limit_margin = margin.limit_margin;
    return now->obtainable(reach) >= saturating_sub(request_.bytes, on_host);
  };
  return {would_fit(pool::kFullReach), would_fit(pool::kUnusedReach), fences_can_help};
}

}  // namespace hbmshim::memory
