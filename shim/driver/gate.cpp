#include "shim/driver/gate.h"

#include "shim/base/scope_exit.h"
#include "shim/base/timeouts.h"

namespace hbmshim::driver {

Gate::Closure::Closure(Clock::time_point deadline, FunctionRef<bool()> drain)
    : turn_(closing_mutex_, std::defer_lock) {
  // A profiler's callback can allocate from inside a launch, whose Ticket would then never come back.
  if (depth_ > 0 || !poll_until(timeouts::kAtGate.until(deadline), [&] { return turn_.try_lock(); })) return;
  if (is_away()) return;

  deadline_ = deadline;
  turnstile_.close();
  ++depth_;
  bool is_drained = false;
  const ScopeExit decide([&] {
    is_draining_ = false;
    const bool is_ours = deadline_.exchange(kNoDeadline) != kNoDeadline;
    is_closed_ = is_ours && is_drained;
    if (is_closed_) return;
    --depth_;
    if (is_ours) turnstile_.open();
  });
  calls_have_ended_ = turnstile_.drain(timeouts::kAtGate.until(deadline));
  is_draining_ = calls_have_ended_;
  // Checked after that store: either this thread sees that the gate was opened, or the opener sees the drain.
  is_drained = calls_have_ended_ && deadline_.load() != kNoDeadline && drain();
}

Gate::Closure::~Closure() {
  if (!is_closed_) return;
  --depth_;
  turnstile_.open();
}

void Gate::Closure::stay_away(void (*wait)()) {
  wait_while_away_ = wait;
  is_closed_ = false;
  --depth_;
}

void Gate::come_back() {
  wait_while_away_ = nullptr;
  turnstile_.open();
}

void Gate::wait_until_open(Turnstile<>::Pass& pass) {
  const auto step_back = [] {
    if (const auto wait = wait_while_away_.load(); wait != nullptr) return wait();
    sleep_for(timeouts::kAtGate.longest_pause);
    Clock::time_point deadline = deadline_;
    if (Clock::now() > deadline && deadline_.compare_exchange_strong(deadline, kNoDeadline))
      turnstile_.open();
  };
  // The pass is counted when is_away() is asked, so the next Closure waits for an exempt call.
  while (!(exemptions_ > 0 && is_away()) && !pass.retry_after(step_back)) {
  }
}

void Gate::report_call() {
  if (const auto listener = turnstile_.listener().exchange(nullptr)) listener();
}

void Gate::wait_for_late_drain() {
  poll_until(timeouts::kBriefPassBeforeContextEnds, [] { return !is_draining_; });
}

// The Ticket lets a move that is under way end first.
void Gate::note_bypass(const char* how) noexcept {
  if (bypass_ != nullptr) return;
  const Ticket ticket;
  Submissions::note_unseen();
  const char* none = nullptr;
  bypass_.compare_exchange_strong(none, how);
}

void Gate::reset() {
  turnstile_.reset();
  is_draining_ = false;
  wait_while_away_ = nullptr;
  deadline_ = kNoDeadline;
}

}  // namespace hbmshim::driver
