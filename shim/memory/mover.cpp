#include "shim/memory/mover.h"

#include <cinttypes>

#include "shim/base/background.h"
#include "shim/base/scope_exit.h"
#include "shim/base/timeouts.h"
#include "shim/driver/api.h"
#include "shim/work/pause.h"
#include "shim/work/unseen_work.h"
#include "text/size.h"

namespace hbmshim::memory {
namespace {

// exit() waits for the keeper only so long, and then shuts the driver down.
bool must_stop_for_exit(Urgency urgency) { return urgency == Urgency::kWanted && process_is_exiting(); }

}  // namespace

Mover::Yield Mover::take_back_holes(pool::Pool& pool, std::uint64_t bytes, Urgency urgency) {
  if (pool.usage().holes == 0 || (urgency == Urgency::kWanted && is_resting())) return {};
  pool.hold_off();
  const std::uint64_t unused = pool.give_back(bytes);
  if (unused >= bytes || pool.usage().holes == 0) return {unused};

  const Clock::time_point start = Clock::now();
  const pool::Splitter::Plan plan = pool::Splitter(pool).plan();
  // A program that fills the card would otherwise pause for every block, and each time copy through the host.
  const std::uint64_t streak = start < streak_until_.load() ? streak_bytes_.load() : 0;
  // It leaves no small rest: that would be in the fullest chunks, which take longest to make room for a copy.
  const std::uint64_t step = 2 * streak > pool.usage().holes ? pool::Pool::kEverything : streak;
  const std::uint64_t most = urgency == Urgency::kWanted ? kLargestStep : pool::Pool::kEverything;
  Yield yield = move(pool, plan.offsets, std::max(bytes - unused, std::min(step, most)), urgency);
  // It grows with the work that was done: the fuller the chunks, the more each step copies through the host.
  streak_bytes_ = streak + std::max(yield.freed, yield.moved);
  streak_until_ = Clock::now() + timeouts::kSplitStreak;
  yield.freed += unused;
  pool.hold_off();
  if (yield.freed >= bytes) return yield;
  const Clock::duration rest = timeouts::kRestFromPausing * (Clock::now() - start);
  rest_until_ =
      Clock::now() + (yield.obstacle.empty() ? std::min(rest, timeouts::kRestWithoutObstacle) : rest);
  if (yield.obstacle.empty() && plan.pinned_holes > 0) {
    yield.obstacle =
        "their chunks are pinned by blocks that were exported, or marked for a network card or a peer";
  }
  return yield;
}

Mover::Yield Mover::move(pool::Pool& pool, std::span<const std::uint64_t> offsets, std::uint64_t bytes,
                         Urgency urgency) {
  if (offsets.empty()) return {};
  Yield yield{.obstacle = standing_obstacle()};
  // The kernel that outlasted the long wait just now is most likely still there.
  const bool is_patient = urgency == Urgency::kNeeded && Clock::now() >= impatient_until_.load();
  const Clock::duration timeout = is_patient ? timeouts::kPauseIfNeeded : timeouts::kPauseIfWanted;
  const auto goes_on = [&] {
    return !must_stop_for_exit(urgency) && yield.obstacle.empty() && !offsets.empty() && yield.freed < bytes;
  };
  while (goes_on()) {
    pool::SplitFigures figures;
    parts_.quota.refresh_if_stale();
    const auto split = [&] {
      yield.obstacle = pause_and_split(pool, offsets, bytes - yield.freed, urgency, timeout, figures);
    };
    // A cuDevicePrimaryCtxRelease keeps the context closed for a while, even if it ends nothing.
    bool has_context = false;
    poll_until({timeout, timeouts::kBetweenPauses}, [&] {
      has_context = parts_.contexts.in_any(parts_.card.ordinal, split);
      return has_context || parts_.contexts.on(parts_.card.ordinal).empty();
    });
    if (!has_context) yield.obstacle = "the device has no context that works";
    yield.freed += figures.freed;
    yield.moved += figures.moved;
    report(figures);
    if (goes_on()) sleep_for(timeouts::kBetweenPauses);
  }
  return yield;
}

bool Mover::can_move() const { return parts_.is_enabled && work::Pause::is_supported() && !is_unmovable(); }

std::string Mover::standing_obstacle() {
  if (!parts_.is_enabled) return "HBMSHIM_MOVE is 0";
  if (!work::Pause::is_supported()) return "moving memory needs a driver for CUDA 12.5 or newer";
  return is_unmovable() ? look_for_unseen_work() : "";
}

// Takes the extents that it has dealt with off `offsets`.
std::string Mover::pause_and_split(pool::Pool& pool, std::span<const std::uint64_t>& offsets,
                                   std::uint64_t bytes, Urgency urgency, Clock::duration timeout,
                                   pool::SplitFigures& figures) {
  const Clock::time_point deadline = Clock::now() + timeout;
  // Before the mapping mutex, which a thread may need in order to end its capture.
  auto no_capture = parts_.captures.exclude(PassKind::kBrief);
  if (!no_capture && parts_.captures.is_begun_by_this_thread())
    return "this thread has a stream capture open";
  if (!no_capture.wait(timeouts::kAtGate.until(deadline)))
    return timed_out(timeout, "a stream capture is open");

  pool::Splitter splitter(pool);
  // The waits above may have used up what exit() allows the keeper.
  if (must_stop_for_exit(urgency)) return "the process is exiting";
  const Clock::time_point start = Clock::now();
  const ScopeExit measure([&] { figures.pause = Clock::now() - start; });
  const work::Pause pause(parts_.contexts, parts_.card.device_count, start + timeout);
  if (!pause) return timed_out(timeout, pause.why_not());
  impatient_until_ = Clock::time_point{};
  // Only now, since the program may have begun such work while the GPU was drained.
  if (std::string unseen = look_for_unseen_work(); !unseen.empty()) return unseen;

  const Clock::time_point end = Clock::now() + timeouts::kLongestMove;
  do {
    const Status status = splitter.split(offsets.front(), figures);
    if (status.is_short()) return "neither the card nor the host has room for the live blocks meanwhile";
    if (status != CUDA_SUCCESS) return std::string("moving failed with ") + driver::error_name(status.code);
    offsets = offsets.subspan(1);
  } while (!offsets.empty() && figures.freed < bytes && Clock::now() < end);
  return "";
}

std::string Mover::timed_out(Clock::duration timeout, std::string obstacle) {
  if (timeout == timeouts::kPauseIfNeeded)
    impatient_until_ = Clock::now() + timeouts::kRestFromPausing * timeout;
  return obstacle;
}

std::string Mover::look_for_unseen_work() {
  if (!parts_.is_enabled) return "";
  const std::optional<std::string> unseen = work::find_unseen_work();
  if (!unseen) return "without /proc, a network card or a video engine would go unnoticed";
  if (!is_unmovable_.exchange(!unseen->empty()) && !unseen->empty()) {
    log::info("device %d: memory cannot move, so blocks above 1 MiB come from the driver: %s",
              parts_.card.ordinal, unseen->c_str());
  }
  return *unseen;
}

void Mover::explain(const pool::Pool& pool, const Yield& yield) {
  if (yield.obstacle.empty() || !explanation_.is_due()) return;
  log::warn("device %d: cannot take back %s of holes: %s", parts_.card.ordinal,
            size_text(pool.usage().holes).c_str(), yield.obstacle.c_str());
}

void Mover::report(const pool::SplitFigures& figures) {
  if (figures.pause == Clock::duration::zero()) return;
  parts_.trace.paused(figures);
  if (figures.splits > 0) {
    log::info("device %d: split %" PRIu64 " chunks in %.1f ms: moved %s, and gave back %s",
              parts_.card.ordinal, figures.splits,
              std::chrono::duration<double, std::milli>(figures.pause).count(),
              size_text(figures.moved).c_str(), size_text(figures.freed).c_str());
  }
  const std::lock_guard lock(mutex_);
  totals_ += figures;
  parts_.quota.publish_splits(
      {totals_.splits, totals_.moved, totals_.freed, static_cast<std::uint64_t>(totals_.pause.count())});
}

pool::SplitFigures Mover::totals() const {
  const std::lock_guard lock(mutex_);
  return totals_;
}

}  // namespace hbmshim::memory
