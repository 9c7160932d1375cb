#include "shim/pool/sizing.h"

#include <algorithm>
#include <utility>

namespace hbmshim::pool {

heap::Geometry geometry_for(const config::PoolSetting& setting, std::uint64_t card_bytes,
                            std::uint64_t limit) {
  // Only `auto` has to make way for a process that cannot ask.
  using Cut = heap::Geometry::Cut;
  return heap::Geometry::for_card(
      card_bytes, setting.kind == config::PoolSetting::Kind::kAuto ? Cut::kCoarse : Cut::kFine, limit);
}

Budget Budget::of(const config::PoolSetting& setting, const heap::Geometry& geometry,
                  std::uint64_t free_bytes, std::uint64_t room) {
  using Kind = config::PoolSetting::Kind;
  const std::uint64_t card = geometry.card_bytes;
  const std::uint64_t most = std::min(card, geometry.address_bytes());
  Budget budget{.headroom = card / 20,
                .chunk_bytes = geometry.chunk_bytes,
                .makes_way = setting.kind == Kind::kAuto || setting.kind == Kind::kGrow,
                .slack = heap::Geometry::for_card(card, heap::Geometry::Cut::kCoarse).chunk_bytes};

  if (setting.kind == Kind::kAuto) {
    // All but 5% of what is free, in whole chunks. If others hold much of the card now and leave later, that
    // would be next to nothing, hence the lower bound.
    budget.target = most;
    budget.headroom = std::max(saturating_sub(free_bytes / 20, 2 * geometry.chunk_bytes), card / 25);
  } else if (setting.kind == Kind::kBytes || setting.kind == Kind::kPercent) {
    const auto part =
        static_cast<std::uint64_t>(static_cast<double>(std::min(free_bytes, room)) * setting.percent / 100);
    const std::uint64_t wanted =
        setting.kind == Kind::kBytes ? std::min(setting.bytes, most) : std::min(part, most);
    budget.target = round_up(wanted, geometry.chunk_bytes);
    // Whoever asks for 99% has chosen a smaller headroom. Whoever asks for more than there is has not.
    if (wanted <= free_bytes)
      budget.headroom = std::min(budget.headroom, saturating_sub(free_bytes, budget.target));
  }
  return budget;
}

std::uint64_t Budget::surplus(const MemorySnapshot& now, std::uint64_t managed) const {
  const std::uint64_t above_target =
      target > 0 ? saturating_sub(now.mapped, saturating_sub(target, managed)) : 0;
  return std::max(std::min(above_target, managed), saturating_sub(headroom + managed, now.free));
}

Resize Sizer::decide(const MemorySnapshot& now, const Observation& seen) {
  const std::uint64_t cold = std::min(now.idle, saturating_sub(now.mapped, hot_.update(seen)));
  const std::uint64_t recent_peak = kept_.update(seen);
  const bool is_settled = has_settled(seen);
  const bool neighbour_arrived = std::exchange(was_alone_, seen.alone) && !seen.alone;
  if (budget_.makes_way && (neighbour_arrived || (seen.strangers && now.idle > budget_.slack)))
    return {.give_back = now.idle, .hold_off = true};

  if (seen.asked) {
    const std::uint64_t step = std::exchange(step_, std::min(2 * step_, now.mapped + kFirstStep));
    return {.give_back = step, .hold_off = true};
  }
  step_ = kFirstStep;

  // A little of the limit is not mapped ahead, for the modules that are loaded on first use.
  const std::uint64_t spare = now.allowance.limit / 50;
  if (now.allowance.overdraft > 0) return {.give_back = now.allowance.overdraft + spare};

  // Beyond the least headroom, only cold chunks go back from here on. A program that works close to the limit
  // would otherwise map the same chunks again after every round.
  const std::uint64_t chunk = budget_.chunk_bytes;
  const bool maps_ahead = !seen.only_small_blocks && (seen.alone || !budget_.makes_way);
  const std::uint64_t wanted = maps_ahead ? saturating_sub(budget_.target, seen.managed) : 0;
  const std::uint64_t target = is_settled ? std::min({wanted, recent_peak, now.mapped}) : wanted;
  const std::uint64_t keep_free = budget_.headroom + seen.managed;
  const std::uint64_t eaten = saturating_sub(keep_free, now.free);
  const std::uint64_t above_target = saturating_sub(now.mapped, round_up(target, chunk));
  if (eaten > chunk || above_target > 0) {
    const std::uint64_t urgent = saturating_sub(std::min(budget_.headroom, kLeastHeadroom), now.free);
    return {.give_back = std::max(urgent, std::min(cold, std::max(eaten, above_target))),
            .hold_off = eaten > chunk,
            .has_plans = now.idle > 0};
  }

  const std::uint64_t room = std::min(saturating_sub(target, now.mapped),
                                      now.obtainable({.card_margin = keep_free, .limit_margin = spare}));
  const std::uint64_t map = std::min(room / chunk, kBatchChunks) * chunk;
  return {.map = map, .has_plans = map > 0};
}

bool Sizer::has_settled(const Observation& seen) {
  if (!peak_rose_at_ || seen.peak_busy > peak_) peak_rose_at_ = seen.time;
  peak_ = std::max(peak_, seen.peak_busy);
  has_settled_ = has_settled_ || (budget_.makes_way && seen.time - *peak_rose_at_ >= kSettling);
  return has_settled_;
}

std::uint64_t Sizer::RecentPeak::update(const Observation& seen) {
  if (const auto elapsed = seen.time - start; elapsed >= window) {
    before = elapsed < 2 * window ? in_window : 0;
    in_window = 0;
    start = seen.time;
  }
  in_window = std::max(in_window, seen.peak_busy);
  return std::max(in_window, before);
}

}  // namespace hbmshim::pool
