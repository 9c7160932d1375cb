#include "shim/memory/presence.h"

#include "shim/base/background.h"
#include "shim/base/inside_hook.h"
#include "shim/memory/device_memory.h"

namespace hbmshim::memory {
namespace {

using meeting::Offer;

// A program that empties its cache is followed to the end. A loop that takes and frees the same memory is
// left to the keeper after this many turns in a round, or each would cost a write.
constexpr int kMostRepeats = 8;

// The driver takes pages for managed memory 64 at a time, and keeps the rest, also after a free. With this,
// what goes unexplained is still below half of a context on a data-centre card.
constexpr std::uint64_t kManagedBatch = 128 * kMiB;

}  // namespace

meeting::Neighbours& Presence::neighbours() {
  std::call_once(seating_, [&] {
    const config::Settings& settings = device_.shared_.settings;
    meeting::Neighbours::Self self{driver::uuid_text(device_.card().uuid), device_.card().bytes};
    if (device_.quota().has_group()) self.group = settings.group;
    if (!settings.group_is_shared) self.group_user = geteuid();
    neighbours_ = std::make_unique<meeting::Neighbours>(settings.runtime_dir, self);
    company_ = std::make_unique<sharing::CompanyWatch>(self.uuid, *neighbours_);
    is_seated_ = true;
  });
  return *neighbours_;
}

void Presence::keeper_started() {
  neighbours();
  const std::lock_guard lock(mutex_);
  if (!has_keeper_.exchange(true)) flags_ |= kArmed | kWatched | kBesideStrangers;
}

[[gnu::noinline]] void Presence::report(Change change, std::uint64_t bytes) {
  InsideHook::defer_cancellation();
  const unsigned flags = flags_;
  stir();
  if ((change == Change::kFree || change == Change::kOrderedFree) && bytes > heap::kSmallLimit)
    leave_nothing_to_strangers(change, bytes, (flags & (kArmed | kWatched)) != 0);
  if ((flags & (kArmed | kWatched)) == 0) return;
  if ((flags & kWatched) != 0) device_.publish_figures(0);
  publish();
}

// The program may tell a stranger at once that the memory is free, as it could with the driver.
void Presence::leave_nothing_to_strangers(Change change, std::uint64_t bytes, bool may_have_come) {
  pool::Pool* pool = device_.pool();
  if (pool == nullptr || process_is_exiting()) return;
  if (!device_.budget().makes_way) return set_flag(kBesideStrangers, false);
  const std::uint64_t slack = device_.budget().slack;
  const bool is_large = bytes > slack;
  if (!is_large && pool->usage().idle <= slack) return;
  if (may_have_come || !company_->has_looked()) look_for_company(is_large);
  if ((flags_ & kBesideStrangers) == 0) return;
  if (change == Change::kOrderedFree) {
    const work::Moment now = work::DeferredFrees::now();
    const auto is_released = [&] {
      device_.reap();
      return !is_large || device_.waiting(now) == 0;
    };
    poll_until(timeouts::kBacklog, is_released);
  }
  pool->give_back(pool::Pool::kEverything);
}

void Presence::stir() {
  if ((flags_ & kArmed) == 0) return;
  const std::lock_guard lock(mutex_);
  neighbours_->offer(Offer::kIdleChunks, true);
  neighbours_->offer(Offer::kHoles, device_.pool() != nullptr && device_.mover().can_move());
  flags_ &= ~kArmed;
  if (is_dozing_) alarm_.ring();
}

void Presence::stir_and_publish() {
  stir();
  if (has_keeper_) publish();
}

void Presence::note_gpu_call() {
  device_.shared_.standing.note_gpu_call();
  gpu_was_used_ = true;
  if (is_dozing_) alarm_.ring();
}

void Presence::publish() {
  const pool::Pool* pool = device_.pool();
  const std::lock_guard lock(mutex_);
  const meeting::Holding holding = device_.holding();
  // What is swapped cannot be given back, and the rest is asked for as live memory.
  const heap::Usage usage = pool != nullptr && holding.swapped == 0 ? pool->usage() : heap::Usage{};
  const std::uint64_t holes = pool::MemorySnapshot::of(usage, 0, {}).holes;
  // Only the chunks at the two ends of a pinned block can have holes.
  const std::uint64_t pinned =
      pool != nullptr ? 2 * pool->backing().pinned_blocks() * pool->geometry().chunk_bytes : 0;
  neighbours_->publish([&](meeting::SeatRecord& record) {
    record.swap.tenure = device_.shared_.standing.tenure();
    record.swap.holding = holding;
    record.mapped = std::min(usage.mapped, record.card_bytes);  // pieces can lie on the host
    record.unused.idle = usage.idle;
    record.unused.holes = holes;
    record.unused.movable_holes = device_.mover().can_move() ? saturating_sub(holes, pinned) : 0;
  });

  const std::uint64_t unused = usage.idle + holes;
  if (unused >= least_unused_ && unused <= most_unused_ && ++repeats_ > kMostRepeats) flags_ &= ~kWatched;
  least_unused_ = std::min(least_unused_, unused);
  most_unused_ = std::max(most_unused_, unused);
}

sharing::Company Presence::look_for_company(bool is_urgent) {
  const AddressMap& addresses = device_.shared_.addresses;
  const auto managed = [&] {
    return addresses.ever_had_managed() ? addresses.managed_bytes() + kManagedBatch : 0;
  };
  const auto find_pid = [&](const driver::ProcessWatch& watch) {
    return device_.quota().nvml_pid(watch, device_.ordinal());
  };
  const pool::Pool* pool = device_.pool();
  const sharing::Company company = company_->look(
      {pool != nullptr ? pool->backing().bytes(pool::Place::kCard) : 0, managed, find_pid}, is_urgent);
  set_flag(kBesideStrangers,
           company == sharing::Company::kStrangers && (pool == nullptr || device_.budget().makes_way));
  return company;
}

Presence::Activity Presence::arm() {
  const std::lock_guard lock(mutex_);
  return {.memory = (flags_.fetch_or(kArmed) & kArmed) == 0, .gpu = gpu_was_used_.exchange(false)};
}

void Presence::settle(const Activity& activity, bool has_context) {
  device_.count_pins();
  const std::uint64_t limit = device_.quota().limit();
  std::optional<std::uint64_t> in_driver_pools;
  device_.shared_.contexts.in_any(device_.ordinal(),
                                  [&] { in_driver_pools = device_.quota().unused_in_driver_pools(); });
  const pool::Pool* pool = device_.pool();
  const heap::Usage usage = usage_of(pool);
  if (usage.cached > 0) in_driver_pools = in_driver_pools.value_or(0) + usage.cached;
  neighbours_->publish([&](meeting::SeatRecord& record) {
    record.limit = limit != ledger::kNoLimit ? limit : 0;
    record.unused.in_driver_pools = in_driver_pools.value_or(0);
  });
  const bool has_deferred_frees = device_.waiting(work::DeferredFrees::now()) > 0;
  publish();

  const std::lock_guard lock(mutex_);
  least_unused_ = ledger::kNoLimit;
  most_unused_ = 0;
  repeats_ = 0;
  // One may come while the keeper sleeps, and so the changes up to its next round are all published.
  const bool is_quiet = !activity.memory && (flags_ & kArmed) != 0;
  set_flag(kWatched, is_quiet || neighbours_->are_there());
  const auto offer = [&](Offer what, bool has_some) {
    if (has_some || is_quiet || !has_context) neighbours_->offer(what, has_some && has_context);
  };
  offer(Offer::kIdleChunks, usage.idle > 0 || has_deferred_frees || in_driver_pools);
  offer(Offer::kHoles,
        (usage.holes > 0 || usage.cached >= heap::kPage || has_deferred_frees) && device_.mover().can_move());
}

void Presence::sleep(Clock::duration longest) {
  if (longest > timeouts::kKeeperRound) {
    is_dozing_ = true;
    if ((flags_ & kArmed) == 0 || gpu_was_used_) longest = timeouts::kKeeperRound;
  }
  alarm_.sleep(longest);
  is_dozing_ = false;
}

void Presence::set_flag(unsigned flag, bool is_set) {
  if (((flags_ & flag) != 0) != is_set) is_set ? flags_ |= flag : flags_ &= ~flag;
}

}  // namespace hbmshim::memory
