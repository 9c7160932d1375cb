// Everything that happens after a pool miss, or after the driver or the limit has said "out of memory".
#include "shim/memory/reclaimer.h"

#include <algorithm>
#include <utility>

#include "shim/base/scope_exit.h"
#include "shim/memory/room_wait.h"
#include "shim/pool/sizing.h"

namespace hbmshim::memory {

class Reclaimer::Search {
 public:
  Search(Reclaimer& reclaimer, Supply& supply, const Need& need)
      : reclaimer_(reclaimer), timer_(reclaimer.timer_), supply_(supply), need_(need) {}

  Status run() {
    const bool fits = saturating_sub(known_bytes(), need_.spillable) <= supply_.capacity();
    try_remedies((need_.failure ? 0U : kMissed) | (fits ? kFits : 0U) | (need_.spillable > 0 ? kSpills : 0U) |
                 (need_.wait > Clock::duration::zero() ? kWaits : 0U) | may_swap());
    return status_;
  }

 private:
  enum When : unsigned { kMissed = 1, kFits = 2, kWaits = 4, kSpills = 8, kSwaps = 16 };

  // Tries the remedies in order, and stops at the first that ends the shortage. One is skipped unless all of
  // its conditions hold. If none helps, the caller refuses the request.
  bool try_remedies(unsigned conditions) {
    static constexpr std::pair<bool (Search::*)(), unsigned> kRemedies[] = {
        {&Search::wait_for_backlog, kMissed},
        {&Search::grow, kMissed},
        {&Search::refresh, kFits},
        {&Search::give_back_idle_chunks, kFits},
        {&Search::trim_driver_pools, kFits},
        {&Search::take_mapped_spill, kFits | kSpills},
        {&Search::ask_neighbours<meeting::Offer::kIdleChunks>, kFits},
        {&Search::wait_for_deferred_frees, kFits},
        {&Search::split_chunks, kFits},
        {&Search::ask_neighbours<meeting::Offer::kHoles>, kFits},
        {&Search::swap_out_neighbours, kFits | kSwaps},
        {&Search::wait_for_room, kFits | kWaits},
        {&Search::spill, kSpills},
        {&Search::use_spill_margin, kFits | kSpills},
    };
    return std::ranges::any_of(kRemedies, [&](const auto& remedy) {
      return (remedy.second & ~conditions) == 0 && (this->*remedy.first)();
    });
  }

  // A program whose frees do not wait would otherwise fill the card with blocks that it has freed.
  bool wait_for_backlog() {
    if (!supply_.has_backlog()) return false;
    bool served = false;
    const auto is_over = [&] {
      supply_.reap();
      served = supply_.take_mapped();
      return served || !supply_.has_backlog();
    };
    if (!poll_until(timeouts::kBacklog, is_over, timer_)) supply_.note_stall();
    return succeeded(served);
  }

  // Takes what finished frees have left, maps chunks, or else leaves the request to cuMemAlloc, which can use
  // the last bytes of a card.
  bool grow() {
    supply_.reap();
    return succeeded(supply_.take_mapped()) || try_again();
  }

  // Nothing is refused on stale figures.
  bool refresh() {
    deferred_frees_ = supply_.count_deferred_frees();
    supply_.reap();
    supply_.refresh_quota();
    return need_.bytes > 0 && try_again();
  }

  // In doubling steps, as the driver does not say how much it lacks.
  bool give_back_idle_chunks() {
    // Frameworks probe with requests that cannot fit. Those should not cost them the pool.
    if (supply_.missing(need_.bytes, {.idle = true, .evictable = true}) > 0) return false;
    for (std::uint64_t step = pool::Sizer::kFirstStep;; step *= 2) {
      // Also tried when nothing was left to give: another thread may have given it since the last attempt.
      const bool was_last = supply_.give_back(step) < step || step > supply_.capacity();
      if (try_again()) return true;
      if (was_last) return false;
    }
  }

  bool trim_driver_pools() { return supply_.trim_driver_pools() && use_own_memory(); }

  // Free space in spill chunks that are mapped already costs nobody anything.
  bool take_mapped_spill() { return succeeded(supply_.take_mapped_spill()); }

  // Only the group can help against its limit, and only then is it known whether the card is short as well.
  template <meeting::Offer kOffer>
  bool ask_neighbours() {
    const Clock::time_point start = timer_.now();
    std::atomic<Clock::time_point>& rest = reclaimer_.no_asking_until_[static_cast<int>(kOffer)];
    if (margin_ == Margin::kKeep && need_.wait == Clock::duration::zero() && start < rest.load())
      return false;
    if (status_.is_over_limit() && ask(Shortage::Of::kLimit, kOffer)) return true;
    const bool is_vain =
        kOffer == meeting::Offer::kHoles && supply_.missing(need_.bytes, pool::kFullReach) > need_.spillable;
    if (!status_.is_over_limit() && !is_vain && ask(Shortage::Of::kCard, kOffer)) return true;
    rest = timer_.now() + timeouts::kRestFromAsking * (timer_.now() - start);
    return false;
  }

  bool ask(Shortage::Of of, meeting::Offer offer) {
    if (!supply_.ask_neighbours(of, offer)) return false;
    bool served = false;
    const ScopeExit stop([&] { supply_.stop_asking(!served); });
    return (served = wait_for_answers(supply_, timer_, [&] { return try_again(); })) || use_own_memory();
  }

  // Polls, so that it stops at the first block that is enough: a later one may wait for a kernel that spins.
  bool wait_for_deferred_frees() {
    if (deferred_frees_ == 0) return false;
    const bool spill_has_failed = need_.spillable > 0 && margin_ == Margin::kUse;
    bool served = false;
    const auto is_over = [&] {
      supply_.reap();
      const std::size_t before = std::exchange(deferred_frees_, supply_.deferred_frees_left());
      if (deferred_frees_ < before) supply_.reap();  // the keeper may have seen the fence pass first
      served = deferred_frees_ < before && (use_own_memory() || (spill_has_failed && spill()));
      return served || deferred_frees_ == 0;
    };
    poll_until(margin_ == Margin::kKeep ? timeouts::kGpuBeforeSpill : need_.for_gpu, is_over, timer_);
    return served;
  }

  // What is known to be missing, and then more in doubling steps. Each step pauses the program's GPU work.
  bool split_chunks() {
    const std::uint64_t margin = pool::spill_margin(supply_.capacity(), ledger::kNoLimit).card_margin;
    const std::uint64_t to_host = margin_ == Margin::kKeep ? saturating_sub(need_.spillable, margin) : 0;
    if (supply_.missing(need_.bytes, pool::kFullReach) > to_host) return false;
    const Urgency urgency = margin_ == Margin::kKeep || is_waiting_ ? Urgency::kWanted : Urgency::kNeeded;
    for (std::uint64_t least = 32 * kMiB;; least *= 2) {
      const std::uint64_t step = std::max(least, supply_.missing(need_.bytes, {.idle = true}));
      const bool was_last = supply_.split(step, urgency) < step || least > supply_.capacity();
      if (try_again()) return true;
      if (was_last) return false;
    }
  }

  // Others' live memory. Each time that some has come, the remedies above are tried again.
  bool swap_out_neighbours() {
    bool served = false;
    const ScopeExit stop([&] { supply_.stop_awaiting_swap(served); });
    while (!served && supply_.await_swap(shortage(), margin_)) served = try_remedies(kFits);
    return served;
  }

  // Repeats the remedies on the card for as long as HBMSHIM_WAIT says.
  bool wait_for_room() {
    is_waiting_ = true;
    const ScopeExit end([&] { is_waiting_ = false; });
    return memory::wait_for_room(supply_, timer_, shortage(), start_ + need_.wait,
                                 [&] { return try_remedies(kFits | may_swap()); });
  }

  bool spill() { return succeeded(supply_.spill()); }

  // Spill must never refuse what would fit without it, so the request is tried once more as one that cannot.
  bool use_spill_margin() {
    margin_ = Margin::kUse;
    return try_remedies(kFits | may_swap());
  }

  unsigned may_swap() const { return need_.may_swap ? kSwaps : 0U; }
  std::uint64_t known_bytes() const { return std::max(need_.bytes, status_.shortage.bytes); }
  Shortage shortage() const { return {status_.shortage.of, status_.shortage.device, known_bytes()}; }
  bool use_own_memory() { return (need_.bytes > 0 && try_again()) || give_back_idle_chunks(); }
  bool try_again() { return !(status_ = supply_.attempt(margin_)).is_short(); }
  bool succeeded(bool served) { return served && (status_ = CUDA_SUCCESS) == CUDA_SUCCESS; }

  Reclaimer& reclaimer_;
  const Timer& timer_;
  Supply& supply_;
  const Need& need_;
  const Clock::time_point start_ = timer_.now();
  Status status_ = need_.failure.value_or(CUDA_ERROR_OUT_OF_MEMORY);
  Margin margin_ = need_.spillable > 0 ? Margin::kKeep : Margin::kUse;
  std::size_t deferred_frees_ = 0;
  bool is_waiting_ = false;
};

Status Reclaimer::run(Supply& supply, const Need& need) { return Search(*this, supply, need).run(); }

}  // namespace hbmshim::memory
