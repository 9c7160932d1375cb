#include "shim/memory/overflow.h"

#include <algorithm>

#include "shim/base/background.h"
#include "shim/memory/device_memory.h"
#include "shim/pool/swapping.h"
#include "text/size.h"

namespace hbmshim::memory {

using pool::Place;

std::optional<Overflow::Goal> Overflow::find_goal() {
  const bool may_spill = device_.shared().settings.spill > 0;
  const bool is_over = may_spill && device_.quota().allowance().overdraft > 0;
  if (!is_over && device_.host().held() == 0) return std::nullopt;
  const std::optional<pool::MemorySnapshot> now = device_.snapshot_in_any_context();
  if (!now) return std::nullopt;
  if (std::exchange(limit_, now->allowance.limit) != limit_) rest_until_ = {};
  if (Clock::now() < rest_until_) return std::nullopt;

  pool::Reach reach = may_spill ? pool::spill_margin(device_.card().bytes, limit_) : pool::Reach{};
  reach.idle = true;
  if (now->allowance.overdraft > now->idle && may_spill)
    return Goal{Place::kHost, now->allowance.overdraft - now->idle + reach.limit_margin};
  return Goal{Place::kCard, now->obtainable(reach)};
}

bool Overflow::has_any_for(const Goal& goal) const {
  if (goal.to == Place::kHost) return device_.holding().movable > 0 && device_.host().room() >= heap::kPage;
  if (goal.bytes < heap::kPage) return false;
  const auto fits = [&](const pool::Extent& extent) {
    return extent.place == Place::kHost && extent.pins == 0 && extent.bytes <= goal.bytes;
  };
  bool has_any = device_.shared().physicals.has_any(device_.physicals(), Place::kHost, goal.bytes);
  for (const pool::Pool* pool : {device_.pool(), device_.spill_pool()}) {
    has_any =
        has_any || (pool != nullptr && pool->backing().bytes(Place::kHost) > 0 &&
                    std::ranges::any_of(pool->backing().extents(0, pool->geometry().address_bytes()), fits));
  }
  // The room may be what a neighbour has just swapped out for somebody else.
  return has_any &&
         std::ranges::none_of(device_.presence().neighbours().seats(), [](const meeting::Seat& seat) {
           return !seat.is_silent && seat.record.swap.want.question != 0;
         });
}

bool Overflow::balance() {
  const std::optional<Goal> goal = find_goal();
  if (!goal || !device_.mover().can_move() || !has_any_for(*goal)) return false;

  const Clock::time_point start = Clock::now();
  const std::uint64_t before = device_.host().held();
  pool::SplitFigures figures;
  bool has_more = false;
  device_.quota().refresh_if_stale();
  device_.shared().contexts.in_any(device_.ordinal(), [&] {
    DeviceMemory* const device = &device_;
    const Standstill standstill({&device, 1}, timeouts::kPauseIfWanted);
    has_more = standstill.obstacle().empty() && move(standstill, *goal, figures);
  });
  figures.pause = Clock::now() - start;
  device_.mover().report(figures);
  device_.presence().stir_and_publish();
  if (const std::uint64_t after = device_.host().held(); after > before) {
    log::warn(
        "device %d: moved %s to host memory, as the limit has no room for them. Work on them is many times "
        "slower",
        device_.ordinal(), size_text(after - before).c_str());
  }
  if (!has_more) rest_until_ = Clock::now() + timeouts::kRestFromPausing * (Clock::now() - start);
  return has_more;
}

bool Overflow::move(const Standstill& standstill, Goal goal, pool::SplitFigures& figures) {
  const Clock::time_point end = Clock::now() + timeouts::kLongestReturnOfSpill;
  const Place from = goal.to == Place::kCard ? Place::kHost : Place::kCard;
  std::uint64_t host_room = goal.to == Place::kHost ? device_.host().room() : 0;
  bool has_failed = false;
  const auto offer = [&](std::uint64_t bytes, FunctionRef<Status()> move_it) {
    const bool fits = bytes <= (goal.to == Place::kCard ? goal.bytes : host_room);
    if (!fits || goal.bytes == 0 || has_failed || Clock::now() > end || process_is_exiting()) return;
    has_failed = move_it() != CUDA_SUCCESS;
    goal.bytes = saturating_sub(goal.bytes, bytes);
    host_room = saturating_sub(host_room, bytes);
  };

  const std::vector<pool::Pool*> pools = standstill.pools_of(device_);
  for (pool::Pool* pool : pools) pool::Swapping(*pool).give_back_idle();
  for (pool::Pool* pool : pools) {
    pool::Splitter splitter(*pool, std::adopt_lock);
    for (const pool::Extent& extent : pool::Swapping(*pool).at(from)) {
      if (extent.pins == 0)
        offer(extent.bytes, [&] { return splitter.split(extent.offset, figures, goal.to); });
    }
  }
  for (const Physical::Ref& memory : device_.shared().physicals.all(device_.physicals(), from)) {
    offer(memory->bytes(), [&] {
      const Status status = memory->move_to(goal.to);
      if (status == CUDA_SUCCESS) figures += {.splits = 1, .moved = memory->bytes()};
      return status;
    });
  }
  return !has_failed && Clock::now() > end;
}

}  // namespace hbmshim::memory
