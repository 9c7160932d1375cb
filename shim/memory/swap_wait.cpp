#include "shim/memory/swap_wait.h"

#include <algorithm>

#include "shim/base/interrupt.h"
#include "shim/memory/device_memory.h"
#include "text/size.h"

namespace hbmshim::memory {

bool SwapWait::is_possible(DeviceMemory& device) {
  const meeting::Neighbours& neighbours = device.presence().neighbours();
  return neighbours.are_there() && std::ranges::any_of(neighbours.seats(), [](const meeting::Seat& seat) {
           return seat.record.swap.tenure.allows_swap != 0;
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
  const std::uint64_t least = (32 * kMiB) << std::min(waiter_ ? waiter_->gifts() : 0, 5);
  const std::uint64_t lacks = saturating_sub(shortage.bytes, at_best);
  return {.bytes = lacks,
          .to_ask = std::max(saturating_sub(shortage.bytes + rounding + kept, at_hand), least),
          .is_of_limit = is_of_limit,
          .elsewhere =
              is_of_limit ? device_.quota().allowance().others : device_.held_by_others(now ? now->free : 0),
          .at_hand = at_hand,
          .takes_turns = device_.mover().can_move() && device_.shared().settings.swap > lacks};
}

// A request that can spill asks often, and loses little by a wrong answer.
bool SwapWait::is_hopeless(const meeting::Waiter::Lack& lack, Margin margin, bool has_prospect) {
  if (has_prospect || !hopeless_since_) hopeless_since_ = Clock::now();
  return !has_prospect && (margin == Margin::kKeep || lack.bytes > lack.elsewhere ||
                           Clock::now() - *hopeless_since_ > timeouts::kLateFigures);
}

SwapWait::End SwapWait::await(const Shortage& shortage, Margin margin) {
  meeting::Neighbours& neighbours = device_.presence().neighbours();
  const Clock::time_point began = Clock::now();
  std::optional<std::uint64_t> lacked;
  for (bool is_first = true; !driver::Gate::keeps_off_card(); is_first = false) {
    if (!waiter_ || !waiter_->is_seated())
      waiter_.emplace(neighbours, device_.shared().standing, std::min(shortage.bytes, device_.card().bytes));
    if (device_.presence().company() == nullptr) neighbours.keep_seat();  // no lookout does
    // Another thread's request has the seat.
    if (!waiter_->is_seated())
      return Interrupt().sleep(timeouts::kWaitPause) ? End::kTryAgain : End::kInterrupted;

    const meeting::Waiter::Lack lack = lack_of(shortage, margin);
    const int gifts = waiter_->gifts();
    if (!waiter_->is_asking()) {
      // Memory can also come because somebody frees it, or ends.
      const bool has_come = lack.bytes == 0 && lacked.value_or(0) > 0;
      if (has_come || Clock::now() - began > timeouts::kLongestWaitPause) return End::kTryAgain;
      lacked = lack.bytes;
    }
    if (is_hopeless(lack, margin, waiter_->advance(lack)))
      return is_first ? End::kNoProspect : End::kTryAgain;
    if (waiter_->gifts() > gifts) return End::kTryAgain;
    explain(shortage);
    const Clock::duration pause =
        std::clamp((Clock::now() - began) / 10, timeouts::kWaiterPause, timeouts::kKeeperRound);
    if (!Interrupt().sleep(pause)) return End::kInterrupted;
  }
  // The return has taken over this request's place in the line, and the next attempt waits for it.
  return End::kTryAgain;
}

void SwapWait::served() {
  if (!waiter_) return;
  waiter_->served();
  device_.presence().publish();  // before those behind it look
}

void SwapWait::explain(const Shortage& shortage) {
  const std::optional<meeting::Seat> awaited = waiter_ ? waiter_->awaited() : std::nullopt;
  if (Clock::now() - start_ < timeouts::kSilence || !awaited || std::exchange(has_explained_, true)) return;
  log::warn("device %d: waiting for %s, until %s makes way; hbmshim status shows who holds what",
            device_.ordinal(), shortage.bytes > 0 ? size_text(shortage.bytes).c_str() : "room",
            awaited->describe().c_str());
}

}  // namespace hbmshim::memory
