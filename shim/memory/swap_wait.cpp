#include "shim/memory/swap_wait.h"

#include <algorithm>

#include "shim/base/background.h"
#include "shim/base/interrupt.h"
#include "shim/memory/device_memory.h"
#include "text/size.h"

namespace hbmshim::memory {

bool SwapWait::is_possible(DeviceMemory& device) {
  const meeting::Neighbours& neighbours = device.presence().neighbours();
  return neighbours.are_there() && std::ranges::any_of(neighbours.seats(), [](const meeting::Seat& seat) {
           return seat.record.swap.holding.swappable > 0;
         });
}

meeting::Waiter::Lack SwapWait::lack_of(const Shortage& shortage, Margin margin) const {
  const bool is_of_limit = shortage.of == Shortage::Of::kLimit;
  const auto [on_card, under_limit] = supply_.room();
  const std::uint64_t at_best = is_of_limit ? under_limit : on_card.value_or(0);
  const std::optional<pool::MemorySnapshot> now = device_.snapshot_in_any_context();
  const std::uint64_t at_hand = !now          ? at_best
                                : is_of_limit ? now->under_limit({.idle = true})
                                              : now->on_card({.idle = true});

  // The pool takes whole chunks. And the driver does not say how much it lacks, so the least doubles.
  const std::uint64_t rounding = device_.pool() != nullptr ? device_.pool()->geometry().chunk_bytes : 0;
  const std::uint64_t kept =
      margin == Margin::kKeep ? pool::spill_margin(device_.capacity(), ledger::kNoLimit).card_margin : 0;
  const std::uint64_t least = (32 * kMiB) << std::min(waiter_->gifts(), 5);
  return {.bytes = saturating_sub(shortage.bytes, at_best),
          .to_ask = std::max(saturating_sub(shortage.bytes + rounding + kept, at_hand), least),
          .is_of_limit = is_of_limit,
          .elsewhere =
              is_of_limit ? device_.quota().allowance().others : device_.held_by_others(now ? now->free : 0)};
}

SwapWait::End SwapWait::await(const Shortage& shortage, Margin margin) {
  const Clock::time_point began = Clock::now();
  const int gifts = waiter_ != nullptr ? waiter_->gifts() : 0;
  std::optional<std::uint64_t> lacked;
  for (bool is_first = true; !process_is_exiting() || !driver::Gate::is_away(); is_first = false) {
    if (driver::Gate::is_away()) {
      // The return takes over this request's place in the line.
      if (waiter_ != nullptr) waiter_->set_outcome(meeting::Standing::Outcome::kPostponed);
      waiter_.reset();
      sleep_for(timeouts::kWaiterPause);
      driver::Gate::wait_while_away();
      return End::kTryAgain;
    }
    meeting::Neighbours& neighbours = device_.presence().neighbours();
    if (waiter_ == nullptr)
      waiter_ = meeting::Waiter::join(neighbours, device_.shared().standing,
                                      std::min(shortage.bytes, device_.card().bytes));
    if (device_.presence().company() == nullptr) neighbours.keep_seat();  // no lookout does

    if (waiter_ != nullptr) {
      const meeting::Waiter::Lack lack = lack_of(shortage, margin);
      // Memory can also come because somebody frees it, or ends.
      if (lack.bytes == 0 && lacked.value_or(0) > 0 && !waiter_->is_asking()) return End::kTryAgain;
      if (!waiter_->is_asking()) lacked = lack.bytes;
      if (!waiter_->advance(lack)) return is_first ? End::kNoProspect : End::kTryAgain;
      if (waiter_->gifts() > gifts) return End::kTryAgain;
      explain(shortage);
    }
    const Clock::duration waited = Clock::now() - began;
    const bool is_asking = waiter_ != nullptr && waiter_->is_asking();
    if (!is_asking && waited > (waiter_ != nullptr ? timeouts::kLongestWaitPause : timeouts::kWaitPause))
      return End::kTryAgain;
    if (!Interrupt().sleep(std::clamp(waited / 10, timeouts::kWaiterPause, timeouts::kKeeperRound)))
      return End::kInterrupted;
  }
  return End::kNoProspect;
}

void SwapWait::explain(const Shortage& shortage) {
  if (Clock::now() - start_ < timeouts::kSilence || !waiter_->awaited() ||
      std::exchange(has_explained_, true))
    return;
  log::warn("device %d: waiting for %s, until %s makes way; hbmshim status shows who holds what",
            device_.ordinal(), shortage.bytes > 0 ? size_text(shortage.bytes).c_str() : "room",
            waiter_->awaited()->describe().c_str());
}

}  // namespace hbmshim::memory
